//! The rows that TPC-H generates, and the answers that follow from them.

use std::hash::{DefaultHasher, Hash, Hasher};

use tpchgen::distribution::Distributions;
use tpchgen::generators::{LineItemGenerator, OrderGenerator};
use tpchgen::text::TextPool;

/// Comments are cut from this much text. The specification's 300 MiB take seconds to make.
const TEXT_POOL_BYTES: i32 = 1 << 20;

/// An order or a line.
pub struct Row {
    /// The order's key; for a line, with the line number in three more bits.
    pub key: u64,
    /// The key of the second index: the customer, or the part.
    pub second_key: u64,
    /// The row that must stay while this one is entered: the customer, or the order.
    pub parent_key: u64,
    /// All its columns, as in a `.tbl` file.
    pub text: String,
}

pub struct Order {
    pub row: Row,
    pub lines: Vec<Row>,
}

pub struct Input {
    pub orders: Vec<Order>,
    /// The customer and the price in cents of each line.
    pub joined: Digest,
}

impl Input {
    pub fn generate(scale: f64) -> Self {
        let words = Distributions::static_default();
        let text = TextPool::new(TEXT_POOL_BYTES, words);
        let orders =
            OrderGenerator::new_with_distributions_and_text_pool(scale, 1, 1, words, &text);
        let lines =
            LineItemGenerator::new_with_distributions_and_text_pool(scale, 1, 1, words, &text);
        let mut lines = lines.iter().peekable();
        let mut input = Self { orders: Vec::new(), joined: Digest::default() };
        for order in orders.iter() {
            let (key, customer) = (order.o_orderkey as u64, order.o_custkey as u64);
            let row =
                Row { key, second_key: customer, parent_key: customer, text: order.to_string() };
            let entered = input.orders.push_mut(Order { row, lines: Vec::new() });
            // The generator gives the lines in the order of their orders, so this needs no join.
            while let Some(line) = lines.next_if(|line| line.l_orderkey == order.o_orderkey) {
                input.joined.add((customer, line.l_extendedprice.into_inner() as u64));
                entered.lines.push(Row {
                    key: key << 3 | line.l_linenumber as u64,
                    second_key: line.l_partkey as u64,
                    parent_key: key,
                    text: line.to_string(),
                });
            }
        }
        input
    }

    pub fn rows(&self) -> usize {
        self.orders.iter().map(|order| 1 + order.lines.len()).sum()
    }
}

/// Stands for a bag of items, whatever their order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Digest {
    pub count: usize,
    sum: u64,
}

impl Digest {
    pub fn add(&mut self, item: impl Hash) {
        let mut hasher = DefaultHasher::new();
        item.hash(&mut hasher);
        self.count += 1;
        self.sum = self.sum.wrapping_add(hasher.finish());
    }
}
