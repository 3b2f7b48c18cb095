//! Gives all batches of output the same dictionary in a column, as the stock operator does.
//!
//! The operators above concatenate batches. Arrow does that for any number that share a dictionary,
//! but overflows or panics once separate ones, even of the same values, outgrow a narrow key type.

mod codebook;

use codebook::Codebook;
use datafusion::arrow::array::{ArrayData, ArrayRef, RecordBatch, make_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use hashjoin::Side;
use parking_lot::Mutex;

use crate::memory::limit_of;

/// The codebooks of one table may take this much of any pool.
const BYTES_MIN: usize = 128 << 10;

/// The narrow dictionaries in the output of one table.
pub struct Dictionaries {
    sites: Vec<Site>,
    /// `None` if there are no sites.
    reservation: Option<Mutex<MemoryReservation>>,
    bytes_max: usize,
}

/// A dictionary within a column.
struct Site {
    /// The column's side, and its position there.
    source: (Side, usize),
    /// Its position among the selected columns.
    column: usize,
    /// The child to take at each level, from the column down.
    path: Vec<usize>,
    /// `None` once the values are too many for the keys, or for the pool.
    codebook: Mutex<Option<Codebook>>,
}

impl Dictionaries {
    /// For one of an operator's `tables`, with the source and type of each selected column.
    pub fn new<'a>(
        columns: impl Iterator<Item = ((Side, usize), &'a DataType)>,
        tables: usize,
        context: &TaskContext,
    ) -> Self {
        let mut sites = Vec::new();
        for (column, (source, data_type)) in columns.enumerate() {
            let empty = ArrayData::new_empty(data_type);
            for path in narrow_paths(&empty) {
                let codebook = Mutex::new(Codebook::new(descend(&empty, &path).data_type()));
                sites.push(Site { source, column, path, codebook });
            }
        }
        let pool = context.memory_pool();
        let register = || Mutex::new(MemoryConsumer::new("SpillingHashJoinValues").register(pool));
        let bytes_max =
            limit_of(pool).map_or(usize::MAX, |limit| (limit / 4 / tables).max(BYTES_MIN));
        Self { reservation: (!sites.is_empty()).then(register), sites, bytes_max }
    }

    /// Notes the values in a batch of one side's input.
    pub fn observe(&self, side: Side, batch: &RecordBatch) -> Result<()> {
        for site in self.sites.iter().filter(|site| site.source.0 == side) {
            let mut slot = site.codebook.lock();
            let Some(codebook) = &mut *slot else { continue };
            let before = codebook.bytes();
            let column = batch.column(site.source.1).to_data();
            let fits = codebook.observe(descend(&column, &site.path))?;
            if !(fits && self.exchange(before, codebook.bytes())) {
                self.exchange(before, 0);
                *slot = None;
            }
        }
        Ok(())
    }

    /// Reserves `new` bytes in place of `old`, if that is allowed.
    fn exchange(&self, old: usize, new: usize) -> bool {
        let reservation = self.reservation.as_ref().expect("there is a site").lock();
        let bytes = reservation.size() - old + new;
        if new <= old || bytes <= BYTES_MIN {
            reservation.resize(bytes);
            return true;
        }
        bytes <= self.bytes_max && reservation.try_resize(bytes).is_ok()
    }

    /// Recodes the selected columns of a batch of output, if their side has been observed.
    pub fn unify(&self, columns: &mut [ArrayRef]) -> Result<()> {
        for site in &self.sites {
            let mut slot = site.codebook.lock();
            let Some(codebook) = &mut *slot else { continue };
            let column = columns[site.column].to_data();
            if let Some(recoded) = codebook.recode(descend(&column, &site.path))? {
                columns[site.column] = make_array(replace(&column, &site.path, recoded)?);
            }
        }
        Ok(())
    }
}

/// Whether the type holds a dictionary with keys of 8 or 16 bits.
pub fn has_narrow_keys(data_type: &DataType) -> bool {
    !narrow_paths(&ArrayData::new_empty(data_type)).is_empty()
}

/// The way to each narrow dictionary that does not lie within another.
fn narrow_paths(data: &ArrayData) -> Vec<Vec<usize>> {
    if matches!(data.data_type(), DataType::Dictionary(keys, _) if keys.primitive_width() <= Some(2))
    {
        return vec![Vec::new()];
    }
    let within =
        |(at, child)| narrow_paths(child).into_iter().map(move |it| [vec![at], it].concat());
    data.child_data().iter().enumerate().flat_map(within).collect()
}

fn descend<'a>(data: &'a ArrayData, path: &[usize]) -> &'a ArrayData {
    path.iter().fold(data, |data, &child| &data.child_data()[child])
}

fn replace(data: &ArrayData, path: &[usize], new: ArrayData) -> Result<ArrayData> {
    let Some((&child, rest)) = path.split_first() else { return Ok(new) };
    let mut children = data.child_data().to_vec();
    children[child] = replace(&children[child], rest, new)?;
    Ok(data.clone().into_builder().child_data(children).build()?)
}
