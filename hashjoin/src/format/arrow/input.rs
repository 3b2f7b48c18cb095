//! The columns that a join takes from its inputs, and those that it makes batches of.

use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatch};
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};

use super::spacers::spaced;
use super::weight::overhead_bytes;
use crate::role::{PerRole, Role};
use crate::{Error, Result, Side};

pub type Predicate = Arc<dyn Fn(&RecordBatch) -> Result<BooleanArray, ArrowError> + Send + Sync>;

/// One side's columns. Those that the join uses are numbered afresh, as *slots*.
#[derive(Debug)]
pub struct Input {
    pub side: Side,
    pub schema: SchemaRef,
    /// The column of each slot.
    pub used: Vec<usize>,
    /// The slot of each key.
    pub keys: Vec<usize>,
    /// Of the slots, as they are spilled.
    pub slot_schema: SchemaRef,
    /// The bytes of a row, if every slot is of a primitive type.
    pub fixed_row_bytes: Option<usize>,
    /// What the slots' arrays take whatever their rows.
    pub overhead_bytes: usize,
}

impl Input {
    pub fn new(side: Side, schema: SchemaRef) -> Self {
        let slot_schema = Arc::new(Schema::empty());
        let (used, keys, fixed_row_bytes, overhead_bytes) = Default::default();
        Self { side, schema, used, keys, slot_schema, fixed_row_bytes, overhead_bytes }
    }

    pub fn slot(&mut self, column: usize) -> Result<usize> {
        if column >= self.schema.fields().len() {
            return Err(Error::NoSuchColumn { side: self.side, column });
        }
        Ok(self.used.iter().position(|&used| used == column).unwrap_or_else(|| {
            self.used.push(column);
            self.used.len() - 1
        }))
    }

    /// Call it once every slot has been added.
    pub fn finish(&mut self) {
        let types = || (0..self.used.len()).map(|slot| self.data_type(slot));
        let fields: Vec<_> = types().map(|of| Field::new("", spaced(of), true)).collect();
        self.fixed_row_bytes = types().map(DataType::primitive_width).sum();
        self.overhead_bytes = fields.iter().map(|field| overhead_bytes(field.data_type())).sum();
        self.slot_schema = Arc::new(Schema::new(fields));
    }

    pub fn data_type(&self, slot: usize) -> &DataType {
        self.schema.field(self.used[slot]).data_type()
    }
}

/// The columns of a batch that the join makes.
#[derive(Debug)]
pub struct Projection {
    pub schema: SchemaRef,
    pub slots: Vec<(Role, usize)>,
}

impl Projection {
    pub fn new(
        inputs: &mut PerRole<Input>,
        columns: &[(Side, usize)],
        may_be_missing: impl Fn(Side) -> bool,
    ) -> Result<Self> {
        let (mut fields, mut slots) = (Vec::new(), Vec::new());
        for &(side, column) in columns {
            let role = role_of(inputs, side);
            slots.push((role, inputs[role].slot(column)?));
            let field = inputs[role].schema.field(column);
            fields.push(field.clone().with_nullable(field.is_nullable() || may_be_missing(side)));
        }
        Ok(Self { schema: Arc::new(Schema::new(fields)), slots })
    }
}

pub fn role_of(inputs: &PerRole<Input>, side: Side) -> Role {
    if inputs.build.side == side { Role::Build } else { Role::Probe }
}
