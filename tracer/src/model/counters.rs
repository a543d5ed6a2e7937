//! AMD hardware counters, as the HSA helper is given them and hands them back.
//!
//! A definition is `NAME=ITEM,ITEM,…`, in postfix order.
//! An item is a number, one of `+-*/`, or an operand for which the helper sends a value:
//! `BLOCK:ID:REDUCTION` or `@ATTRIBUTE`. Recordings hold these, so never change a meaning.

use std::sync::Arc;

use serde::Serializer;

/// What the helper has room for.
pub const MAX_COUNTERS: usize = 64;
pub const MAX_OPERANDS: usize = 128;
pub const MAX_BYTES: usize = 4000;

pub fn is_operand(item: &str) -> bool {
    item.contains([':', '@'])
}

#[derive(Debug, PartialEq)]
enum Item {
    Operand,
    Constant(f64),
    Operator(Operator),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

impl Operator {
    fn apply(self, left: f64, right: f64) -> f64 {
        match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
        }
    }
}

/// How a counter's value follows from the operands that the hardware gives.
#[derive(Debug, PartialEq)]
pub struct Formula {
    pub name: Arc<str>,
    items: Vec<Item>,
}

impl Formula {
    pub fn parse(definition: &str) -> Option<Self> {
        let (name, items) = definition.split_once('=')?;
        let item = |item: &str| match item {
            "+" => Some(Item::Operator(Operator::Add)),
            "-" => Some(Item::Operator(Operator::Subtract)),
            "*" => Some(Item::Operator(Operator::Multiply)),
            "/" => Some(Item::Operator(Operator::Divide)),
            _ if is_operand(item) => Some(Item::Operand),
            _ => item.parse().ok().map(Item::Constant),
        };
        Some(Self { name: name.into(), items: items.split(',').map(item).collect::<Option<_>>()? })
    }

    /// Whether the value is the hardware's own integer.
    pub fn is_plain(&self) -> bool {
        self.items == [Item::Operand]
    }

    /// `None` after a division by zero.
    pub fn evaluate(&self, mut operands: impl Iterator<Item = f64>) -> Option<f64> {
        let mut stack = Vec::<f64>::new();
        for item in &self.items {
            let value = match *item {
                Item::Operand => operands.next()?,
                Item::Constant(value) => value,
                Item::Operator(operator) => {
                    let right = stack.pop()?;
                    let left = stack.pop()?;
                    operator.apply(left, right)
                }
            };
            if !value.is_finite() {
                return None;
            }
            stack.push(value);
        }
        stack.pop()
    }
}

/// One counter of one dispatch.
#[derive(Clone, Debug)]
pub struct Reading {
    pub formula: Arc<Formula>,
    pub operands: Box<[u64]>,
}

impl Reading {
    /// An integer for a plain counter, and a float for a derived one.
    pub fn value(&self) -> Option<serde_json::Number> {
        if self.formula.is_plain() {
            return self.operands.first().map(|&count| count.into());
        }
        let operands = self.operands.iter().map(|&operand| operand as f64);
        serde_json::Number::from_f64(self.formula.evaluate(operands)?)
    }
}

/// Serializes readings as an object, from each counter's name to its value.
pub fn by_name<S: Serializer>(readings: &[Reading], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(readings.iter().map(|reading| (&reading.formula.name, reading.value())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_of_nothing_is_unknown_and_a_large_count_stays_exact() {
        let value = |definition, operands: &[u64]| {
            let formula = Formula::parse(definition)?.into();
            Reading { formula, operands: operands.into() }.value()
        };
        assert_eq!(value("A=SQ:4:sum", &[u64::MAX]), Some(u64::MAX.into()));
        assert_eq!(value("A=1,SQ:4:sum,@6,/,-", &[3, 4]).unwrap().as_f64(), Some(0.25));
        for definition in ["A=1,1,SQ:4:sum,/,/", "A=+", "A=@6,@6,+", "A=", "A"] {
            assert_eq!(value(definition, &[0]), None, "{definition}");
        }
    }
}
