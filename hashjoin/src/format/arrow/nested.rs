//! Copies rows out of nested arrays one level at a time, so that what lies within them goes through
//! the caller's [`Gather`] too. The copy keeps the array's own type and length.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int16Type, Int32Type, Int64Type, RunEndIndexType};
use arrow_array::{Array, ArrayRef, OffsetSizeTrait, make_array};
use arrow_buffer::{ArrowNativeType, Buffer, NullBuffer};
use arrow_data::{ArrayData, ArrayDataBuilder};
use arrow_schema::{ArrowError, DataType, UnionFields, UnionMode};
use arrow_select::interleave::interleave;

use crate::Result;

/// Copies the rows at some places, each an array and a row in it, whatever the arrays' type.
pub type Gather = fn(&[&dyn Array], &[(usize, usize)]) -> Result<ArrayRef>;

/// Some rows, each an array and a row in it.
pub struct Selection<'a> {
    pub arrays: &'a [&'a dyn Array],
    pub places: &'a [(usize, usize)],
    pub gather_child: Gather,
}

impl<'a> Selection<'a> {
    pub fn copy(&self) -> Result<ArrayRef> {
        use DataType as T;
        let data = match self.arrays[0].data_type() {
            T::Struct(fields) => {
                let child = |at| self.child(|it| it.as_struct().column(at), self.places);
                self.nullable().child_data((0..fields.len()).map(child).collect::<Result<_>>()?)
            }
            T::List(_) => self.lists::<i32>()?,
            T::LargeList(_) => self.lists::<i64>()?,
            T::ListView(_) => self.list_views::<i32>()?,
            T::LargeListView(_) => self.list_views::<i64>()?,
            T::Map(..) => self.maps()?,
            &T::FixedSizeList(_, size) => self.fixed_lists(size as usize)?,
            T::Union(fields, mode) => self.unions(fields, *mode)?,
            T::RunEndEncoded(ends, _) => match ends.data_type() {
                T::Int16 => self.runs::<Int16Type>()?,
                T::Int32 => self.runs::<Int32Type>()?,
                _ => self.runs::<Int64Type>()?,
            },
            _ => return Ok(interleave(self.arrays, self.places)?),
        };
        Ok(make_array(data.build()?))
    }

    fn builder(&self) -> ArrayDataBuilder {
        ArrayData::builder(self.arrays[0].data_type().clone()).len(self.places.len())
    }

    fn nullable(&self) -> ArrayDataBuilder {
        let is_valid = |&(array, row): &(usize, usize)| self.arrays[array].is_valid(row);
        self.builder().nulls(Some(self.places.iter().map(is_valid).collect::<NullBuffer>()))
    }

    fn child(
        &self,
        inside: impl Fn(&'a dyn Array) -> &'a dyn Array,
        places: &[(usize, usize)],
    ) -> Result<ArrayData> {
        let children: Vec<_> = self.arrays.iter().copied().map(inside).collect();
        Ok((self.gather_child)(&children, places)?.to_data())
    }

    /// The offsets of the rows' items once they lie end to end, and those items.
    fn items<O: OffsetSizeTrait>(
        &self,
        inside: impl Fn(&'a dyn Array) -> &'a dyn Array,
        span: impl Fn(&dyn Array, usize) -> Range<usize>,
    ) -> Result<(Vec<O>, ArrayData)> {
        let spans = || self.places.iter().map(|&(at, row)| (at, span(self.arrays[at], row)));
        let (mut offsets, mut len) = (vec![O::usize_as(0)], 0);
        for (_, items) in spans() {
            len += items.len();
            offsets.push(O::from_usize(len).ok_or(ArrowError::OffsetOverflowError(len))?);
        }
        let mut places = Vec::with_capacity(len);
        places.extend(spans().flat_map(|(at, items)| items.map(move |item| (at, item))));
        Ok((offsets, self.child(inside, &places)?))
    }

    fn lists<O: OffsetSizeTrait>(&self) -> Result<ArrayDataBuilder> {
        let (offsets, items) = self.items::<O>(
            |it| it.as_list::<O>().values(),
            |it, row| between(it.as_list::<O>().value_offsets(), row),
        )?;
        Ok(self.nullable().add_buffer(Buffer::from_vec(offsets)).add_child_data(items))
    }

    fn maps(&self) -> Result<ArrayDataBuilder> {
        let (offsets, entries) = self.items::<i32>(
            |it| it.as_map().entries(),
            |it, row| between(it.as_map().value_offsets(), row),
        )?;
        Ok(self.nullable().add_buffer(Buffer::from_vec(offsets)).add_child_data(entries))
    }

    fn fixed_lists(&self, size: usize) -> Result<ArrayDataBuilder> {
        let (_, items) = self.items::<i64>(
            |it| it.as_fixed_size_list().values(),
            |_, row| row * size..(row + 1) * size,
        )?;
        Ok(self.nullable().add_child_data(items))
    }

    fn list_views<O: OffsetSizeTrait>(&self) -> Result<ArrayDataBuilder> {
        let (mut offsets, items) = self.items::<O>(
            |it| it.as_list_view::<O>().values(),
            |it, row| {
                let lists = it.as_list_view::<O>();
                let start = lists.offsets()[row].as_usize();
                start..start + lists.sizes()[row].as_usize()
            },
        )?;
        let sizes: Vec<O> = offsets.windows(2).map(|ends| ends[1] - ends[0]).collect();
        offsets.pop();
        let buffers = vec![Buffer::from_vec(offsets), Buffer::from_vec(sizes)];
        Ok(self.nullable().buffers(buffers).add_child_data(items))
    }

    fn unions(&self, fields: &UnionFields, mode: UnionMode) -> Result<ArrayDataBuilder> {
        let union = |at: usize| self.arrays[at].as_union();
        let ids: Vec<i8> = self.places.iter().map(|&(at, row)| union(at).type_id(row)).collect();
        let (mut children, mut offsets) = (Vec::new(), vec![0i32; ids.len()]);
        for (id, _) in fields.iter() {
            let mut own = Vec::new();
            for (to, &(at, row)) in self.places.iter().enumerate() {
                if mode == UnionMode::Sparse {
                    own.push((at, row));
                } else if ids[to] == id {
                    offsets[to] = own.len() as i32;
                    own.push((at, union(at).value_offset(row)));
                }
            }
            children.push(self.child(|it| it.as_union().child(id), &own)?);
        }
        let mut buffers = vec![Buffer::from_vec(ids)];
        buffers.extend((mode == UnionMode::Dense).then(|| Buffer::from_vec(offsets)));
        Ok(self.builder().buffers(buffers).child_data(children))
    }

    fn runs<R: RunEndIndexType>(&self) -> Result<ArrayDataBuilder> {
        let (mut ends, mut runs) = (Vec::new(), Vec::new());
        for (end, &(at, row)) in (1..).zip(self.places) {
            let run = (at, self.arrays[at].as_run::<R>().get_physical_index(row));
            if runs.last() == Some(&run) {
                ends.pop();
            } else {
                runs.push(run);
            }
            ends.push(R::Native::from_usize(end).ok_or(ArrowError::RunEndIndexOverflowError)?);
        }
        let ends =
            ArrayData::builder(R::DATA_TYPE).len(ends.len()).add_buffer(Buffer::from_vec(ends));
        let values = self.child(|it| it.as_run::<R>().values(), &runs)?;
        Ok(self.builder().child_data(vec![ends.build()?, values]))
    }
}

fn between<O: OffsetSizeTrait>(offsets: &[O], row: usize) -> Range<usize> {
    offsets[row].as_usize()..offsets[row + 1].as_usize()
}
