//! A table's Bloom filter, as an expression.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Weak};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef};
#[cfg(feature = "proto")]
use datafusion::physical_expr_common::physical_expr::proto_encode::PhysicalExprEncodeCtx;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
#[cfg(feature = "proto")]
use datafusion_proto::protobuf::PhysicalExprNode;
use hashjoin::KeyFilter;
use hashjoin::arrow::Arrow;

use crate::error::convert;
use crate::key_form::comparable;

/// False for rows whose keys are surely not in the table.
pub struct BloomExpr {
    keys: Vec<PhysicalExprRef>,
    /// A plan outlives its tables and their reservations. From then on every row passes.
    filter: Weak<KeyFilter<Arrow>>,
}

impl BloomExpr {
    pub fn of(keys: &[PhysicalExprRef], filter: &Arc<KeyFilter<Arrow>>) -> PhysicalExprRef {
        Arc::new(Self { keys: keys.to_vec(), filter: Arc::downgrade(filter) })
    }
}

impl PhysicalExpr for BloomExpr {
    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let Some(filter) = self.filter.upgrade() else {
            return Ok(ColumnarValue::Scalar(ScalarValue::from(true)));
        };
        let keys = evaluate_expressions_to_arrays(&self.keys, batch)?;
        let keys = keys.into_iter().map(comparable).collect::<Result<Vec<_>>>()?;
        Ok(ColumnarValue::Array(Arc::new(filter.may_contain(&keys).map_err(convert)?)))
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
        Ok(Arc::new(Self { keys, filter: Weak::clone(&self.filter) }))
    }

    /// The filter stays behind, as the stock operator's table does, and every row passes.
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

impl fmt::Display for BloomExpr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys: Vec<_> = self.keys.iter().map(ToString::to_string).collect();
        write!(f, "bloom_lookup({})", keys.join(", "))
    }
}

impl fmt::Debug for BloomExpr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for BloomExpr {
    fn eq(&self, other: &Self) -> bool {
        self.keys == other.keys && Weak::ptr_eq(&self.filter, &other.filter)
    }
}

impl Eq for BloomExpr {}

impl Hash for BloomExpr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.keys.hash(state);
        Weak::as_ptr(&self.filter).hash(state);
    }
}
