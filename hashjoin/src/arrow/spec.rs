//! Which columns are joined, filtered and returned.

use std::fmt;
use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatch};
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};

use crate::format::arrow::Arrow;
use crate::format::arrow::input::{Input, Predicate, Projection, role_of};
use crate::format::arrow::key_class::{common_class, key_class};
use crate::format::arrow::keys::KeyCoder;
use crate::hash::Mixer;
use crate::role::{PerRole, Role};
use crate::{Error, Join, JoinKind, JoinOptions, Result, Side};

/// The columns of a join of record batches. Columns are numbered as in their side's schema.
///
/// Two key columns must hold the same kind of value, in any encoding: `Utf8` joins `LargeUtf8`,
/// `Utf8View` and dictionaries of them. Any two integer types are joined by value, and so are any
/// two float types, and decimals of one scale and up to 128 bits. Among floats, zero equals minus
/// zero and every NaN equals every other.
///
/// The names of the users who placed an order of more than 100:
///
/// ```
/// use std::sync::Arc;
///
/// use hashjoin::arrow::JoinSpec;
/// use hashjoin::arrow::arrow_array::cast::AsArray;
/// use hashjoin::arrow::arrow_array::types::Int64Type;
/// use hashjoin::arrow::arrow_array::{
///     ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray,
/// };
/// use hashjoin::{Error, JoinOptions, Side};
///
/// let numbers = |all: &[i64]| Arc::new(Int64Array::from(all.to_vec())) as ArrayRef;
/// let names = Arc::new(StringArray::from(vec!["Ada", "Grace"])) as ArrayRef;
/// let users = RecordBatch::try_from_iter([("id", numbers(&[1, 2])), ("name", names)])?;
/// let orders =
///     RecordBatch::try_from_iter([("user", numbers(&[1, 2])), ("total", numbers(&[30, 250]))])?;
///
/// let join = JoinSpec::new(users.schema(), orders.schema())
///     .on(0, 0)
///     .filter([(Side::Right, 1)], |pairs| {
///         let totals = pairs.column(0).as_primitive::<Int64Type>();
///         Ok(BooleanArray::from_unary(totals, |total| total > 100))
///     })
///     .select([(Side::Left, 1)])
///     .plan(JoinOptions::new())?;
/// let batches: Vec<_> = join.stream([Ok(users)], [Ok(orders)]).collect::<Result<_, Error>>()?;
/// assert!(batches[0]["name"].as_string::<i32>().iter().eq([Some("Grace")]));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct JoinSpec {
    left: SchemaRef,
    right: SchemaRef,
    keys: Vec<(usize, usize)>,
    selected: Option<Vec<(Side, usize)>>,
    filter: Option<(Vec<(Side, usize)>, Predicate)>,
}

impl JoinSpec {
    /// A join of batches with these schemas. It needs at least one key.
    pub fn new(left: SchemaRef, right: SchemaRef) -> Self {
        Self { left, right, keys: Vec::new(), selected: None, filter: None }
    }

    /// Adds a key: a left and a right column that must be equal.
    pub fn on(mut self, left: usize, right: usize) -> Self {
        self.keys.push((left, right));
        self
    }

    /// The columns of the output, which may be none. By default they are all left columns and then
    /// all right ones, or all of the one side that the kind of join returns. A mark join adds the
    /// boolean column `mark` at the end.
    ///
    /// Columns that are not selected, keys or filtered are neither held nor spilled.
    pub fn select(self, columns: impl IntoIterator<Item = (Side, usize)>) -> Self {
        Self { selected: Some(columns.into_iter().collect()), ..self }
    }

    /// A residual filter. It is given `columns` for a batch of pairs with equal keys, and a pair
    /// matches if its result is true; NULL counts as false.
    pub fn filter(
        self,
        columns: impl IntoIterator<Item = (Side, usize)>,
        predicate: impl Fn(&RecordBatch) -> Result<BooleanArray, ArrowError> + Send + Sync + 'static,
    ) -> Self {
        Self { filter: Some((columns.into_iter().collect(), Arc::new(predicate))), ..self }
    }

    /// Checks the columns and the options, and plans the join.
    ///
    /// # Errors
    ///
    /// [`Error::KeyMismatch`], [`Error::UnsupportedKey`], [`Error::NoSuchColumn`],
    /// [`Error::BudgetTooSmall`], or [`Error::Invalid`] for a contradiction.
    pub fn plan(&self, options: JoinOptions) -> Result<Join<Arrow>> {
        Join::plan(options, |options, mixer| self.format(options, mixer))
    }

    fn format(&self, options: &JoinOptions, mixer: Mixer) -> Result<Arrow> {
        let mut inputs = PerRole::from_fn(|role| {
            let side = options.side(role);
            Input::new(side, self.schema(side).clone())
        });
        let coder = KeyCoder::new(&self.add_keys(&mut inputs)?, options.nulls_equal, mixer);
        let output = self.output(&mut inputs, options.kind)?;
        let filter = match &self.filter {
            Some((columns, predicate)) => {
                Some((Projection::new(&mut inputs, columns, |_| false)?, Arc::clone(predicate)))
            }
            None => None,
        };
        for role in [Role::Build, Role::Probe] {
            inputs[role].finish();
        }
        let mirrors = match options.kind {
            // Its candidates need not have equal keys.
            JoinKind::NullAwareAnti(_) => vec![None; inputs.build.used.len()],
            _ => mirrors(&inputs),
        };
        let has_mark = matches!(options.kind, JoinKind::Mark(_));
        let may_copy_keys =
            options.pads_index && options.budget_bytes.is_none() && !options.nulls_equal;
        Ok(Arrow { inputs, coder, output, filter, mirrors, has_mark, may_copy_keys })
    }

    fn schema(&self, side: Side) -> &SchemaRef {
        if side == Side::Left { &self.left } else { &self.right }
    }

    /// Returns the class of each key.
    fn add_keys(&self, inputs: &mut PerRole<Input>) -> Result<Vec<DataType>> {
        if self.keys.is_empty() {
            return Err(Error::Invalid("a hash join needs at least one key"));
        }
        let mut add = |side, column| -> Result<(DataType, DataType)> {
            let role = role_of(inputs, side);
            let input = &mut inputs[role];
            let slot = input.slot(column)?;
            input.keys.push(slot);
            let data_type = input.data_type(slot).clone();
            let class = key_class(&data_type).ok_or(Error::UnsupportedKey(data_type.clone()))?;
            Ok((data_type, class))
        };
        let mut classes = Vec::new();
        for (key, &(left, right)) in self.keys.iter().enumerate() {
            let ((left, class), (right, other)) =
                (add(Side::Left, left)?, add(Side::Right, right)?);
            let class = common_class(&class, &other);
            classes.push(class.ok_or(Error::KeyMismatch { key, left, right })?);
        }
        Ok(classes)
    }

    fn output(&self, inputs: &mut PerRole<Input>, kind: JoinKind) -> Result<Projection> {
        let is_returned = |side| kind.subject().is_none_or(|subject| subject == side);
        let all = |side| (0..self.schema(side).fields().len()).map(move |column| (side, column));
        let columns = self.selected.clone().unwrap_or_else(|| {
            [Side::Left, Side::Right]
                .into_iter()
                .filter(|&side| is_returned(side))
                .flat_map(all)
                .collect()
        });
        if !columns.iter().all(|&(side, _)| is_returned(side)) {
            return Err(Error::Invalid(
                "a selected column is of a side that this kind does not return",
            ));
        }
        let may_be_missing =
            |side: Side| kind.subject().is_none() && kind.tracking(side.other()).is_tracked();
        let mut output = Projection::new(inputs, &columns, may_be_missing)?;
        if let JoinKind::Mark(_) = kind {
            let mark = Arc::new(Field::new("mark", DataType::Boolean, false));
            let fields: Vec<_> = output.schema.fields().iter().cloned().chain([mark]).collect();
            output.schema = Arc::new(Schema::new(fields));
        }
        Ok(output)
    }
}

impl fmt::Debug for JoinSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { left, right, keys, selected, filter } = self;
        (f.debug_struct("JoinSpec").field("left", left).field("right", right))
            .field("keys", keys)
            .field("selected", selected)
            .field("filter", &filter.as_ref().map(|(columns, _)| columns))
            .finish()
    }
}

/// For each build slot that is a key, the probe slot that holds the very same values in a pair.
fn mirrors(inputs: &PerRole<Input>) -> Vec<Option<usize>> {
    let PerRole { build, probe } = inputs;
    let mut mirrors = vec![None; build.used.len()];
    for (&ours, &theirs) in build.keys.iter().zip(&probe.keys) {
        let data_type = build.data_type(ours);
        // Equal floats may differ in their bits, and dictionaries in how they say NULL.
        let has_one_form =
            !data_type.is_floating() && !matches!(data_type, DataType::Dictionary(..));
        if has_one_form && data_type == probe.data_type(theirs) {
            mirrors[ours] = Some(theirs);
        }
    }
    mirrors
}
