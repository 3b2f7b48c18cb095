//! The test of a scan's rows against a join's keys, as an expression.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{BooleanArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef};
#[cfg(feature = "proto")]
use datafusion::physical_expr_common::physical_expr::proto_encode::PhysicalExprEncodeCtx;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
#[cfg(feature = "proto")]
use datafusion_proto::protobuf::PhysicalExprNode;

use super::members::Members;

/// False for rows whose keys are surely in no table, unless too few are for a reader to gain.
pub struct LookupExpr {
    keys: Vec<PhysicalExprRef>,
    shared: Arc<Shared>,
}

struct Shared {
    members: Members,
    /// The first batch settles it for all, so that no aggregate is left with part of a group.
    is_used: OnceLock<bool>,
}

impl LookupExpr {
    pub fn of(keys: &[PhysicalExprRef], members: Members) -> PhysicalExprRef {
        let shared = Arc::new(Shared { members, is_used: OnceLock::new() });
        Arc::new(Self { keys: keys.to_vec(), shared })
    }
}

impl PhysicalExpr for LookupExpr {
    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let Shared { members, is_used } = &*self.shared;
        if batch.num_rows() > 0 && is_used.get() != Some(&false) {
            let passed = members.test(&evaluate_expressions_to_arrays(&self.keys, batch)?)?;
            let is_rare = || passed.count_set_bits() <= passed.len() / members.worthwhile_rarity();
            // A scan puts in literals for a file that has one key throughout, and may skip it all.
            let is_file = || self.keys.iter().all(|key| key.is::<Literal>());
            if *is_used.get_or_init(|| is_file() || is_rare()) {
                return Ok(ColumnarValue::Array(Arc::new(BooleanArray::from(passed))));
            }
        }
        Ok(ColumnarValue::Scalar(ScalarValue::from(true)))
    }

    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(false)
    }

    fn children(&self) -> Vec<&PhysicalExprRef> {
        self.keys.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, keys: Vec<PhysicalExprRef>) -> Result<PhysicalExprRef> {
        Ok(Arc::new(Self { keys, shared: Arc::clone(&self.shared) }))
    }

    /// The keys stay behind, as the stock operator's table does, and every row passes.
    #[cfg(feature = "proto")]
    fn try_to_proto(
        &self,
        context: &PhysicalExprEncodeCtx<'_>,
    ) -> Result<Option<PhysicalExprNode>> {
        context.encode_child(&datafusion::physical_expr::expressions::lit(true)).map(Some)
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for LookupExpr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys: Vec<_> = self.keys.iter().map(ToString::to_string).collect();
        let name = if matches!(self.shared.members, Members::Sieve(_)) { "sieve" } else { "bloom" };
        write!(f, "{name}_lookup({})", keys.join(", "))
    }
}

impl fmt::Debug for LookupExpr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for LookupExpr {
    fn eq(&self, other: &Self) -> bool {
        self.keys == other.keys && Arc::ptr_eq(&self.shared, &other.shared)
    }
}

impl Eq for LookupExpr {}

impl Hash for LookupExpr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.keys.hash(state);
        Arc::as_ptr(&self.shared).hash(state);
    }
}
