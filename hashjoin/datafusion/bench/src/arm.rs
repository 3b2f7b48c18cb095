//! The two joins that are compared.

use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;
use hashjoin_datafusion::SessionStateBuilderExt;

#[derive(Clone, Copy, PartialEq)]
pub enum Join {
    Stock,
    Ours,
}

pub const ARMS: [(&str, Join); 2] = [("peer:datafusion", Join::Stock), ("tuned", Join::Ours)];

impl Join {
    pub fn session(self, builder: SessionStateBuilder) -> SessionContext {
        let builder = builder.with_default_features();
        match self {
            Self::Stock => builder.build().into(),
            Self::Ours => builder.with_spilling_hash_join().build().into(),
        }
    }
}
