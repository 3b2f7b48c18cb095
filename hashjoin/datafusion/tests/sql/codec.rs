//! Plans through protobuf and back.

use std::sync::Arc;

use anyhow::Result;
use datafusion::physical_plan::displayable;
use datafusion::prelude::JoinType;
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec as decode,
    physical_plan_to_bytes_with_extension_codec as encode,
};
use hashjoin_datafusion::{SpillingHashJoinExec, SpillingJoinCodec};

use crate::support::*;

#[tokio::test]
async fn a_decoded_plan_is_the_same_plan() -> Result<()> {
    let (session, codec) = (ours(config(), unlimited()), SpillingJoinCodec::default());
    let table = "(values (1, 'a'), (2, 'b'), (null, 'c'), (2, 'd'))";
    for query in [
        "select b.s from {} a(k, s) full join {} b(k, s) on a.k + 1 = b.k and a.s < b.s",
        "select count(*) from {} a(k, s) join {} b(k, s) on a.k is not distinct from b.k",
        "select s from {} a(k, s) where k not in (select k from {} b(k, s) where s = 'a')",
        "select a.k from {} a(k, s) join {} b(k, s) on a.k = b.k and a.k = 2 limit 3",
    ] {
        let sent = plan(&session, &query.replace("{}", table)).await?;
        let received = decode(&encode(Arc::clone(&sent), &codec)?, &session.task_ctx(), &codec)?;
        let join = |plan| {
            let joins = find::<SpillingHashJoinExec>(plan);
            displayable(joins[0].as_ref()).one_line().to_string()
        };
        assert_eq!(join(&received), join(&sent));
        let expected = sorted(rows(&session, &sent).await?);
        assert!(!expected.is_empty());
        assert_eq!(sorted(rows(&session, &received).await?), expected);
    }
    Ok(())
}

#[test]
fn a_newer_format_is_refused() -> Result<()> {
    let (session, codec) = (ours(config(), unlimited()), SpillingJoinCodec::default());
    let side = || scan(&batches(1, 10, 10, 4, true), 1);
    let plan = swapped(&join(side(), side(), JoinType::Inner).build()?);
    let mut bytes = encode(plan, &codec)?.to_vec();
    let end_of_magic = bytes.windows(8).position(|window| window == b"hashjoin").unwrap() + 8;
    bytes[end_of_magic] += 1;
    let error = decode(&bytes, &session.task_ctx(), &codec).unwrap_err().to_string();
    assert!(error.contains("has format 2; this build reads 1"), "{error}");
    Ok(())
}
