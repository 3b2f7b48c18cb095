//! Carries the operator in a serialised plan.
//!
//! A node is [`MAGIC`], the format version, and then DataFusion's own encoding of the stock join
//! over two empty inputs. DataFusion sends the real inputs beside it. A sieve has
//! [`SIEVE_MAGIC`], the version, and its column as four bytes, least significant first.

use std::sync::Arc;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{AggregateUDF, HigherOrderUDF, ScalarUDF, WindowUDF};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_common::physical_expr::proto_decode::PhysicalExprDecodeCtx;
use datafusion::physical_expr_common::physical_expr::proto_encode::PhysicalExprEncodeCtx;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion_proto::physical_plan::{
    AsExecutionPlan, DefaultPhysicalExtensionCodec, PhysicalExtensionCodec,
    PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::PhysicalPlanNode;

use crate::rule::{Tables, guard_if_ours, swap_joins};
use crate::{KeySieveExec, SpillingHashJoinExec};

/// No protobuf message starts with a zero byte, so no other codec's node is taken for ours.
const MAGIC: &[u8] = b"\0dbparts-hashjoin";
const SIEVE_MAGIC: &[u8] = b"\0dbparts-keysieve";
const FORMAT_VERSION: u8 = 1;

/// Encodes and decodes [`SpillingHashJoinExec`] and [`KeySieveExec`], and leaves all else to
/// another codec.
#[derive(Clone, Debug)]
pub struct SpillingJoinCodec {
    inner: Arc<dyn PhysicalExtensionCodec>,
    swaps_on_arrival: bool,
}

impl Default for SpillingJoinCodec {
    fn default() -> Self {
        Self::new(Arc::new(DefaultPhysicalExtensionCodec {}))
    }
}

impl SpillingJoinCodec {
    /// Wraps `inner`, such as Ballista's codec. What `inner` encodes stays as it is.
    pub fn new(inner: Arc<dyn PhysicalExtensionCodec>) -> Self {
        Self { inner, swaps_on_arrival: false }
    }

    /// Also replaces each supported `HashJoinExec` below a node that the inner codec decodes.
    ///
    /// Use it on Ballista's executors, where that is every join of a task. The adaptive planner
    /// runs none of a session's physical rules, and so sends only stock joins.
    #[must_use]
    pub fn swap_on_arrival(self) -> Self {
        Self { swaps_on_arrival: true, ..self }
    }

    fn decode_join(
        &self,
        node: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let node = match node {
            [FORMAT_VERSION, node @ ..] => PhysicalPlanNode::try_decode(node)?,
            [version, ..] => {
                return plan_err!(
                    "a spilling hash join has format {version}; this build reads {FORMAT_VERSION}"
                );
            }
            [] => return plan_err!("a spilling hash join is cut short"),
        };
        let context = PhysicalPlanDecodeContext::new(context, self);
        let plan = converter.proto_to_execution_plan(&node, &context)?;
        let stock = plan.downcast_ref::<HashJoinExec>().ok_or_else(|| {
            plan_datafusion_err!("a spilling hash join holds a {} for its join", plan.name())
        })?;
        let stock = stock.builder().with_new_children(inputs.to_vec())?.build()?;
        // A guard is encoded as the repartitioning that it passes for.
        guard_if_ours(SpillingHashJoinExec::or_stock(stock))
    }
}

fn decode_sieve(node: &[u8], inputs: &[Arc<dyn ExecutionPlan>]) -> Result<Arc<dyn ExecutionPlan>> {
    let (&[FORMAT_VERSION, a, b, c, d], [input]) = (node, inputs) else {
        return plan_err!("a key sieve is not of format {FORMAT_VERSION}, which this build reads");
    };
    let (at, schema) = (u32::from_le_bytes([a, b, c, d]) as usize, input.schema());
    let Some(field) = schema.fields().get(at) else {
        return plan_err!("a key sieve's input has no column {at}");
    };
    Ok(Arc::new(KeySieveExec::new(Arc::clone(input), Column::new(field.name(), at))))
}

impl PhysicalExtensionCodec for SpillingJoinCodec {
    fn try_decode(
        &self,
        buf: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if let Some(node) = buf.strip_prefix(MAGIC) {
            return self.decode_join(node, inputs, context, converter);
        }
        if let Some(node) = buf.strip_prefix(SIEVE_MAGIC) {
            return decode_sieve(node, inputs);
        }
        if !self.swaps_on_arrival {
            return self.inner.try_decode(buf, inputs, context, converter);
        }
        let swap = |input| guard_if_ours(swap_joins(Arc::clone(input), Tables::All)?);
        let inputs = inputs.iter().map(swap).collect::<Result<Vec<_>>>()?;
        self.inner.try_decode(buf, &inputs, context, converter)
    }

    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        buf: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        if let Some(sieve) = node.downcast_ref::<KeySieveExec>() {
            buf.extend_from_slice(SIEVE_MAGIC);
            buf.push(FORMAT_VERSION);
            buf.extend((sieve.column.index() as u32).to_le_bytes());
            return Ok(());
        }
        let Some(join) = node.downcast_ref::<SpillingHashJoinExec>() else {
            return self.inner.try_encode(node, buf, converter);
        };
        let empty = |input: &Arc<dyn ExecutionPlan>| Arc::new(EmptyExec::new(input.schema())) as _;
        let inputs = join.children().into_iter().map(empty).collect();
        let stock = join.stock().builder().with_new_children(inputs)?.build_exec()?;
        buf.extend_from_slice(MAGIC);
        buf.push(FORMAT_VERSION);
        converter.execution_plan_to_proto(&stock, self)?.try_encode(buf)
    }

    fn try_decode_expr(
        &self,
        buf: &[u8],
        inputs: &[PhysicalExprRef],
        context: &PhysicalExprDecodeCtx<'_>,
    ) -> Result<PhysicalExprRef> {
        self.inner.try_decode_expr(buf, inputs, context)
    }

    fn try_encode_expr(
        &self,
        node: &PhysicalExprRef,
        buf: &mut Vec<u8>,
        context: &PhysicalExprEncodeCtx<'_>,
    ) -> Result<()> {
        self.inner.try_encode_expr(node, buf, context)
    }

    fn try_decode_udf(&self, name: &str, buf: &[u8]) -> Result<Arc<ScalarUDF>> {
        self.inner.try_decode_udf(name, buf)
    }

    fn try_encode_udf(&self, node: &ScalarUDF, buf: &mut Vec<u8>) -> Result<()> {
        self.inner.try_encode_udf(node, buf)
    }

    fn try_decode_udaf(&self, name: &str, buf: &[u8]) -> Result<Arc<AggregateUDF>> {
        self.inner.try_decode_udaf(name, buf)
    }

    fn try_encode_udaf(&self, node: &AggregateUDF, buf: &mut Vec<u8>) -> Result<()> {
        self.inner.try_encode_udaf(node, buf)
    }

    fn try_decode_udwf(&self, name: &str, buf: &[u8]) -> Result<Arc<WindowUDF>> {
        self.inner.try_decode_udwf(name, buf)
    }

    fn try_encode_udwf(&self, node: &WindowUDF, buf: &mut Vec<u8>) -> Result<()> {
        self.inner.try_encode_udwf(node, buf)
    }

    fn try_decode_higher_order_function(
        &self,
        name: &str,
        buf: &[u8],
    ) -> Result<Arc<HigherOrderUDF>> {
        self.inner.try_decode_higher_order_function(name, buf)
    }

    fn try_encode_higher_order_function(
        &self,
        node: &HigherOrderUDF,
        buf: &mut Vec<u8>,
    ) -> Result<()> {
        self.inner.try_encode_higher_order_function(node, buf)
    }
}
