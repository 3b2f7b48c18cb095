//! A DataFusion join, in the terms of `hashjoin`. The left side builds and the right side probes.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::cast::as_boolean_array;
use datafusion::common::{JoinSide, JoinType, NullEquality, Result, not_impl_err};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use hashjoin::arrow::{Arrow, JoinSpec};
use hashjoin::{Join, JoinKind, JoinOptions, Side};

use crate::dictionaries::Dictionaries;
use crate::error::convert;
use crate::key_form::{comparable, stand_in_type};
use crate::order::may_be_ordered;
use crate::stock::StockOf;

/// All that it takes to plan the join's tables and to feed them.
#[derive(Debug)]
pub struct Recipe {
    pub join_type: JoinType,
    pub build: Input,
    pub probe: Input,
    pub schema: SchemaRef,
    pub fetch: Option<usize>,
    /// The numbers that rows need if their order is to be restored after a spill.
    pub numbering: Numbering,
    options: JoinOptions,
    filter: Option<JoinFilter>,
    selected: Vec<(Side, usize)>,
    /// Where the mark goes among the output columns; anywhere, any number of times.
    marks: Vec<usize>,
}

/// Whose batches end in a column of row numbers. Joined batches start with those columns.
#[derive(Clone, Copy, Debug, Default)]
pub struct Numbering {
    pub probe: bool,
    /// Only along with the probe side.
    pub build: bool,
}

impl Numbering {
    fn of(stock: &HashJoinExec, stock_of: StockOf) -> Self {
        let probe = ExecutionPlan::maintains_input_order(stock)[1]
            && !stock.schema().fields().is_empty()
            && may_be_ordered(&stock.right, stock_of);
        let returns_pairs = matches!(stock.join_type, JoinType::Inner | JoinType::Right);
        Self { probe, build: probe && returns_pairs && may_be_ordered(&stock.left, stock_of) }
    }

    pub fn columns(self) -> usize {
        usize::from(self.probe) + usize::from(self.build)
    }
}

impl Recipe {
    /// Fails if the join is not supported.
    pub fn new(stock: &HashJoinExec, stock_of: StockOf) -> Result<Self> {
        let HashJoinExec { left, right, join_type, .. } = stock;
        refuse_unsupported(stock)?;

        let (_, all) = build_join_schema(&left.schema(), &right.schema(), join_type);
        let columns: Vec<_> = match &stock.projection {
            Some(projection) => projection.iter().map(|&at| column(&all[at])).collect(),
            None => all.iter().map(column).collect(),
        };
        // In `NOT IN`, a NULL key settles its rows before any are compared.
        let nulls_equal = stock.null_equality == NullEquality::NullEqualsNull && !stock.null_aware;
        let options = JoinOptions::new().kind(kind(stock)).nulls_equal(nulls_equal);
        let recipe = Self {
            join_type: *join_type,
            build: Input::new(&left.schema(), stock.on.iter().map(|(key, _)| key))?,
            probe: Input::new(&right.schema(), stock.on.iter().map(|(_, key)| key))?,
            schema: stock.schema(),
            fetch: stock.fetch(),
            numbering: Numbering::of(stock, stock_of),
            options: options.filters_null_keys(false),
            filter: stock.filter.clone(),
            marks: (0..columns.len()).filter(|&at| columns[at].is_none()).collect(),
            selected: columns.into_iter().flatten().collect(),
        };
        recipe.plan(recipe.options(), Numbering::default()).map_err(convert)?;
        Ok(recipe)
    }

    pub fn options(&self) -> JoinOptions {
        self.options.clone()
    }

    pub fn plan(
        &self,
        options: JoinOptions,
        numbering: Numbering,
    ) -> hashjoin::Result<Join<Arrow>> {
        let schema = |input: &Input, is_numbered| {
            Arc::clone(if is_numbered { &input.numbered_schema } else { &input.schema })
        };
        let numbers = [
            numbering.probe.then(|| (Side::Right, self.probe.schema.fields().len())),
            numbering.build.then(|| (Side::Left, self.build.schema.fields().len())),
        ];
        let (build, probe) =
            (schema(&self.build, numbering.build), schema(&self.probe, numbering.probe));
        let mut spec = JoinSpec::new(build, probe)
            .select(numbers.into_iter().flatten().chain(self.selected.iter().copied()));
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

    /// The source and type of each column that is returned, but for the mark.
    pub fn selected(&self) -> impl Iterator<Item = ((Side, usize), &DataType)> {
        self.selected.iter().map(|&(side, column)| {
            let input = if side == Side::Left { &self.build } else { &self.probe };
            ((side, column), input.schema.field(column).data_type())
        })
    }

    /// Gives a joined batch the operator's schema.
    pub fn arrange(
        &self,
        joined: &RecordBatch,
        numbering: Numbering,
        dictionaries: &Dictionaries,
    ) -> Result<RecordBatch> {
        let (selected, mark) =
            joined.columns()[numbering.columns()..].split_at(self.selected.len());
        let mut columns = selected.to_vec();
        dictionaries.unify(&mut columns)?;
        self.marks.iter().for_each(|&at| columns.insert(at, Arc::clone(&mark[0])));
        batch(&self.schema, columns, joined.num_rows())
    }

    /// Whether some output depends on which build rows the whole probe side has matched.
    pub fn tracks_build_rows(&self) -> bool {
        use JoinType as T;
        matches!(self.join_type, T::Left | T::Full | T::LeftSemi | T::LeftAnti | T::LeftMark)
    }
}

fn refuse_unsupported(stock: &HashJoinExec) -> Result<()> {
    if stock.mode == PartitionMode::Auto {
        return not_impl_err!("the join's partition mode is not chosen yet");
    }
    if stock.properties().boundedness.is_unbounded() {
        return not_impl_err!("a spilled join of an unbounded input would never answer");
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
            let stand_in = stand_in_type(&data_type);
            let column = key.downcast_ref::<Column>().filter(|_| stand_in.is_none());
            keys.push(column.map(Column::index).unwrap_or_else(|| {
                computed.push(Arc::clone(key));
                fields.push(Field::new("key", stand_in.unwrap_or(data_type), true));
                fields.len() - 1
            }));
        }
        let schema = Arc::new(Schema::new(fields.clone()));
        fields.push(Field::new("row_number", DataType::UInt64, false));
        Ok(Self { keys, schema, numbered_schema: Arc::new(Schema::new(fields)), computed })
    }

    pub fn has_one_wide_key(&self) -> bool {
        let width = |key| self.schema.field(key).data_type().primitive_width();
        matches!(self.keys[..], [key] if width(key).is_none_or(|bytes| bytes > size_of::<u64>()))
    }

    /// Adds the computed keys to a batch of the child.
    pub fn widen(&self, child: &RecordBatch) -> Result<RecordBatch> {
        let (mut columns, rows) = (child.columns().to_vec(), child.num_rows());
        for key in &self.computed {
            columns.push(comparable(key.evaluate(child)?.into_array(rows)?)?);
        }
        batch(&self.schema, columns, rows)
    }

    /// Adds row numbers to a widened batch, and moves `next` past them.
    pub fn number(&self, widened: &RecordBatch, next: &mut u64) -> Result<RecordBatch> {
        let (mut columns, rows, first) = (widened.columns().to_vec(), widened.num_rows(), *next);
        *next += rows as u64;
        columns.push(Arc::new(UInt64Array::from_iter_values(first..*next)));
        batch(&self.numbered_schema, columns, rows)
    }
}
