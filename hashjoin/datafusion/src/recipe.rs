//! A DataFusion join, in the terms of `hashjoin`. The left side builds and the right side probes.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::cast::as_boolean_array;
use datafusion::common::{JoinSide, JoinType, NullEquality, Result, not_impl_err};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use hashjoin::arrow::{Arrow, JoinSpec};
use hashjoin::{Join, JoinKind, JoinOptions, Side};

use crate::error::convert;

/// All that it takes to plan the join's tables and to feed them.
#[derive(Debug)]
pub struct Recipe {
    pub join_type: JoinType,
    pub build: Input,
    pub probe: Input,
    pub schema: SchemaRef,
    pub fetch: Option<usize>,
    /// Whether the plan may rely on output that follows the order of the probe rows.
    pub keeps_order: bool,
    options: JoinOptions,
    filter: Option<JoinFilter>,
    selected: Vec<(Side, usize)>,
    /// Where the mark goes among the output columns; anywhere, any number of times.
    marks: Vec<usize>,
}

impl Recipe {
    /// Fails if the join is not supported.
    pub fn new(stock: &HashJoinExec) -> Result<Self> {
        let HashJoinExec { left, right, join_type, .. } = stock;
        let keeps_order =
            ExecutionPlan::maintains_input_order(stock)[1] && right.output_ordering().is_some();
        refuse_unsupported(stock, keeps_order)?;

        let (_, all) = build_join_schema(&left.schema(), &right.schema(), join_type);
        let columns: Vec<_> = match &stock.projection {
            Some(projection) => projection.iter().map(|&at| column(&all[at])).collect(),
            None => all.iter().map(column).collect(),
        };
        let nulls_equal = stock.null_equality == NullEquality::NullEqualsNull;
        let recipe = Self {
            join_type: *join_type,
            build: Input::new(&left.schema(), stock.on.iter().map(|(key, _)| key))?,
            probe: Input::new(&right.schema(), stock.on.iter().map(|(_, key)| key))?,
            schema: stock.schema(),
            fetch: stock.fetch(),
            keeps_order,
            options: JoinOptions::new().kind(kind(stock)).nulls_equal(nulls_equal),
            filter: stock.filter.clone(),
            marks: (0..columns.len()).filter(|&at| columns[at].is_none()).collect(),
            selected: columns.into_iter().flatten().collect(),
        };
        recipe.plan(recipe.options(), false).map_err(convert)?;
        Ok(recipe)
    }

    pub fn options(&self) -> JoinOptions {
        self.options.clone()
    }

    /// With `numbered`, probe batches end in a column of row numbers, and output starts with it.
    pub fn plan(&self, options: JoinOptions, numbered: bool) -> hashjoin::Result<Join<Arrow>> {
        let probe = if numbered { &self.probe.numbered_schema } else { &self.probe.schema };
        let number = numbered.then(|| (Side::Right, probe.fields().len() - 1));
        let mut spec = JoinSpec::new(Arc::clone(&self.build.schema), Arc::clone(probe))
            .select(number.into_iter().chain(self.selected.iter().copied()));
        for (&left, &right) in self.build.keys.iter().zip(&self.probe.keys) {
            spec = spec.on(left, right);
        }
        if let Some(filter) = &self.filter {
            let expression = Arc::clone(filter.expression());
            spec = spec.filter(filter.column_indices().iter().filter_map(column), move |pairs| {
                let verdicts = expression.evaluate(pairs)?.into_array(pairs.num_rows())?;
                Ok(as_boolean_array(&verdicts)?.clone())
            });
        }
        spec.plan(options)
    }

    /// Gives a joined batch the operator's schema.
    pub fn arrange(&self, joined: &RecordBatch, numbered: bool) -> Result<RecordBatch> {
        let (selected, mark) =
            joined.columns()[usize::from(numbered)..].split_at(self.selected.len());
        let mut columns = selected.to_vec();
        self.marks.iter().for_each(|&at| columns.insert(at, Arc::clone(&mark[0])));
        batch(&self.schema, columns, joined.num_rows())
    }

    /// Whether some output depends on which build rows the whole probe side has matched.
    pub fn tracks_build_rows(&self) -> bool {
        use JoinType as T;
        matches!(self.join_type, T::Left | T::Full | T::LeftSemi | T::LeftAnti | T::LeftMark)
    }
}

fn refuse_unsupported(stock: &HashJoinExec, keeps_order: bool) -> Result<()> {
    if stock.mode == PartitionMode::Auto {
        return not_impl_err!("the join's partition mode is not chosen yet");
    }
    if stock.null_aware && stock.mode == PartitionMode::Partitioned {
        return not_impl_err!("a null-aware join needs one table for all partitions");
    }
    if stock.null_aware && stock.filter.is_some() {
        return not_impl_err!("DataFusion applies no filter to NULL keys, and this join does");
    }
    if stock.properties().boundedness.is_unbounded() {
        return not_impl_err!("a spilled join of an unbounded input would never answer");
    }
    let returns_pairs = matches!(stock.join_type, JoinType::Inner | JoinType::Right);
    if keeps_order && returns_pairs && stock.left.output_ordering().is_some() {
        return not_impl_err!("the plan may rely on the order of each probe row's matches");
    }
    Ok(())
}

fn kind(stock: &HashJoinExec) -> JoinKind {
    match stock.join_type {
        JoinType::Inner => JoinKind::Inner,
        JoinType::Left => JoinKind::Left,
        JoinType::Right => JoinKind::Right,
        JoinType::Full => JoinKind::Full,
        JoinType::LeftSemi => JoinKind::Semi(Side::Left),
        JoinType::RightSemi => JoinKind::Semi(Side::Right),
        JoinType::LeftAnti if stock.null_aware => JoinKind::NullAwareAnti(Side::Left),
        JoinType::LeftAnti => JoinKind::Anti(Side::Left),
        JoinType::RightAnti => JoinKind::Anti(Side::Right),
        JoinType::LeftMark => JoinKind::Mark(Side::Left),
        JoinType::RightMark => JoinKind::Mark(Side::Right),
    }
}

/// `None` for the mark.
fn column(column: &ColumnIndex) -> Option<(Side, usize)> {
    match column.side {
        JoinSide::Left => Some((Side::Left, column.index)),
        JoinSide::Right => Some((Side::Right, column.index)),
        JoinSide::None => None,
    }
}

fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

/// One side's columns, followed by those of its keys that are computed.
#[derive(Debug)]
pub struct Input {
    /// The column of each key.
    pub keys: Vec<usize>,
    pub schema: SchemaRef,
    numbered_schema: SchemaRef,
    computed: Vec<PhysicalExprRef>,
}

impl Input {
    fn new<'a>(child: &Schema, on: impl Iterator<Item = &'a PhysicalExprRef>) -> Result<Self> {
        let nullable = |field: &Arc<Field>| field.as_ref().clone().with_nullable(true);
        let mut fields: Vec<_> = child.fields().iter().map(nullable).collect();
        let (mut keys, mut computed) = (Vec::new(), Vec::new());
        for key in on {
            let data_type = key.data_type(child)?;
            if value_type(&data_type).is_floating() {
                return not_impl_err!("DataFusion tells NaNs apart, and this join does not");
            }
            keys.push(key.downcast_ref::<Column>().map(Column::index).unwrap_or_else(|| {
                computed.push(Arc::clone(key));
                fields.push(Field::new("key", data_type, true));
                fields.len() - 1
            }));
        }
        let schema = Arc::new(Schema::new(fields.clone()));
        fields.push(Field::new("row_number", DataType::UInt64, false));
        Ok(Self { keys, schema, numbered_schema: Arc::new(Schema::new(fields)), computed })
    }

    /// Adds the computed keys to a batch of the child, and then row numbers if the first is given.
    pub fn widen(&self, child: &RecordBatch, first_row: Option<u64>) -> Result<RecordBatch> {
        let (mut columns, rows) = (child.columns().to_vec(), child.num_rows());
        for key in &self.computed {
            columns.push(key.evaluate(child)?.into_array(rows)?);
        }
        let Some(first) = first_row else { return batch(&self.schema, columns, rows) };
        columns.push(Arc::new(UInt64Array::from_iter_values(first..first + rows as u64)));
        batch(&self.numbered_schema, columns, rows)
    }
}

/// The type itself, or that of a dictionary's values.
pub fn value_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => value_type(values),
        plain => plain,
    }
}
