//! Compiles the expressions of AMD's definitions into formulas over events.

use anyhow::{Context, Result, bail, ensure};

use super::{Definition, Definitions, is_name_letter};
use crate::model::counters::{MAX_BYTES, MAX_OPERANDS, is_operand};

const MAX_DEPTH: usize = 32;

/// The GPU's properties, in terms of the numbers of `hsa_agent_get_info`'s attributes.
fn property(name: &str) -> Option<Vec<String>> {
    let [wave_size, units, waves_per_unit, simds_per_unit, engines, arrays_per_engine] =
        [6, 0xA002, 0xA00A, 0xA00B, 0xA00C, 0xA00D].map(|attribute| format!("@{attribute}"));
    Some(match name {
        "simd_count" => vec![units, simds_per_unit, "*".into()],
        "simd_per_cu" => vec![simds_per_unit],
        "array_count" => vec![engines, arrays_per_engine, "*".into()],
        "simd_arrays_per_engine" => vec![arrays_per_engine],
        "max_waves_per_simd" => vec![waves_per_unit, simds_per_unit, "/".into()],
        "wave_front_size" => vec![wave_size],
        _ => return None,
    })
}

pub fn compile(definitions: &Definitions, name: &str, chip: &str) -> Result<String> {
    let mut compiler = Compiler { definitions, chip, items: Vec::new(), depth: 0 };
    compiler.name(name)?;
    let operands = compiler.items.iter().filter(|item| is_operand(item)).count();
    let formula = compiler.items.join(",");
    ensure!(formula.contains(':'), "it is a constant");
    ensure!(operands <= MAX_OPERANDS && name.len() + formula.len() < MAX_BYTES, "it is too long");
    Ok(formula)
}

struct Compiler<'a> {
    definitions: &'a Definitions,
    chip: &'a str,
    items: Vec<String>,
    depth: usize,
}

fn take(rest: &mut &str, wanted: &str) -> Option<char> {
    let next = rest.trim_start().chars().next().filter(|&next| wanted.contains(next))?;
    *rest = &rest.trim_start()[1..];
    Some(next)
}

fn word<'a>(rest: &mut &'a str) -> &'a str {
    let text = rest.trim_start();
    let length = text.find(|letter| !is_name_letter(letter) && letter != '.').unwrap_or(text.len());
    *rest = &text[length..];
    &text[..length]
}

impl Compiler<'_> {
    fn name(&mut self, name: &str) -> Result<()> {
        match self.definitions.get(name, self.chip) {
            Some(Definition::Event { block, id }) => {
                // Every chiplet has a GRBM, and they all count the same clock.
                let reduction = if block == "GRBM" { "max" } else { "sum" };
                self.items.push(format!("{block}:{id}:{reduction}"));
            }
            Some(Definition::Expression(expression)) => {
                let rest = &mut expression.as_str();
                self.sum(rest)?;
                ensure!(rest.trim().is_empty(), "`{}` is not understood", rest.trim());
            }
            None => {
                let missing = || format!("{name} is not defined for {}", self.chip);
                self.items.extend(property(name).with_context(missing)?);
            }
        }
        Ok(())
    }

    fn sum(&mut self, rest: &mut &str) -> Result<()> {
        self.depth += 1;
        ensure!(self.depth < MAX_DEPTH, "it is defined by itself, or nested too deeply");
        self.chain(rest, "+-", |parser, rest| parser.chain(rest, "*/", Self::factor))?;
        self.depth -= 1;
        Ok(())
    }

    fn chain(
        &mut self,
        rest: &mut &str,
        operators: &str,
        part: fn(&mut Self, &mut &str) -> Result<()>,
    ) -> Result<()> {
        part(self, rest)?;
        while let Some(operator) = take(rest, operators) {
            part(self, rest)?;
            self.items.push(operator.into());
            ensure!(self.items.len() < MAX_BYTES, "it is too long");
        }
        Ok(())
    }

    fn factor(&mut self, rest: &mut &str) -> Result<()> {
        match (word(rest), take(rest, "(").is_some()) {
            ("", true) => self.sum(rest)?,
            ("reduce", true) => self.reduction(rest)?,
            (function, true) => bail!("the function {function} is not supported"),
            ("", false) => bail!("`{}` is not understood", rest.trim()),
            (number, false) if number.parse::<f64>().is_ok_and(f64::is_finite) => {
                self.items.push(number.into());
                return Ok(());
            }
            (name, false) => return self.name(name),
        }
        take(rest, ")").map(drop).context("a bracket is not closed where expected")
    }

    fn reduction(&mut self, rest: &mut &str) -> Result<()> {
        let input = self.definitions.get(word(rest), self.chip);
        take(rest, ",");
        let Some(Definition::Event { block, id }) = input else {
            bail!("it reduces something other than an event of {}", self.chip);
        };
        let item = |reduction| format!("{block}:{id}:{reduction}");
        match word(rest) {
            reduction @ ("sum" | "max" | "min") => self.items.push(item(reduction)),
            "avr" => self.items.extend([item("sum"), item("count"), "/".into()]),
            other => bail!("the reduction `{other}` is not supported"),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compiled(expression: &str) -> Result<String> {
        let mut definitions = Definitions::built_in();
        definitions.define("X", "", "gfx90a", Some(Definition::Expression(expression.into())));
        definitions.formula("X", "gfx90a")
    }

    #[test]
    fn operators_bind_as_in_arithmetic() {
        let formula = compiled("1 - 2.5*(SQ_WAVES + 3) - reduce(TCC_HIT, min)/4/5").unwrap();
        assert_eq!(formula, "1,2.5,SQ:4:sum,3,+,*,-,TCC:17:min,4,/,5,/,-");
    }

    #[test]
    fn what_cannot_be_compiled_is_an_error() {
        let deep = "(".repeat(100_000);
        let bad = ["X+X", "", "SQ_WAVES)", "(SQ_WAVES", "SQ_WAVES+", "7", "SQ_WAVES é", &deep];
        for expression in bad.into_iter().chain(["reduce(TCC_HIT+1,sum)", "reduce(GPU_BUSY,max)"]) {
            assert!(compiled(expression).is_err(), "{expression}");
        }
    }
}
