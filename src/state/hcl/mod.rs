//! Azure's provider and backend blocks in `.tf` files.

mod parse;

use std::path::Path;
use std::sync::mpsc;
use std::thread;

use hcl_edit::Span;
use hcl_edit::expr::Expression;
use hcl_edit::structure::Block;
use hcl_edit::template::Element;

use super::error::Unreadable;
use super::finding::{Findings, Format, Home};
use super::limits::{HCL_TIME, MIB};
use super::rules::{self, Provider, Setting, Value};

const PROVIDERS: &[&str] = &["azurerm", "azuread", "azapi"];
/// The parser stops at 64 levels, but a main thread's stack may not hold that many of its frames.
const PARSER_STACK: usize = 64 * MIB as usize;

pub fn read(name: &Path, text: &str) -> Result<Findings, Unreadable> {
    // The parser does not take CRLF everywhere that Terraform does.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let findings = Findings::new(name, Format::TerraformSource);
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new()
        .stack_size(PARSER_STACK)
        .spawn(move || sender.send(read_blocks(text, findings)).ok())?;
    (receiver.recv_timeout(HCL_TIME)).unwrap_or(Err(Unreadable::TooSlow))
}

fn read_blocks(mut text: String, mut findings: Findings) -> Result<Findings, Unreadable> {
    let body = parse::parse(&mut text)?;
    let line_ends: Vec<_> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    let mut judge = |name: &str, provider, block: &Block| {
        let settings: Vec<_> = (block.body.attributes())
            .map(|attribute| {
                let start = attribute.key.span().map_or(0, |span| span.start);
                Setting {
                    key: attribute.key.as_str().to_owned(),
                    value: value_of(&attribute.value),
                    line: line_ends.partition_point(|&end| end < start) + 1,
                }
            })
            .collect();
        rules::judge(provider, &settings)
            .map(|verdicts| findings.add(name, Home::TerraformBlock, verdicts))
    };
    for block in body.blocks() {
        match (block.ident.as_str(), label(block)) {
            ("provider", Some(name)) if PROVIDERS.contains(&name) => {
                let alias = block.body.get_attribute("alias");
                let name = match alias.and_then(|alias| alias.value.as_str()) {
                    Some(alias) => format!("provider {name}.{alias}"),
                    None => format!("provider {name}"),
                };
                judge(&name, Provider::TerraformAzure, block)?;
            }
            ("terraform", None) => {
                let backends = block.body.get_blocks("backend");
                for backend in backends.filter(|backend| label(backend) == Some("azurerm")) {
                    judge("backend azurerm", Provider::TerraformBackend, backend)?;
                }
            }
            _ => {}
        }
    }
    Ok(findings)
}

fn label(block: &Block) -> Option<&str> {
    block.labels.first().map(|label| label.as_str())
}

fn value_of(expression: &Expression) -> Value {
    match expression {
        Expression::Null(_) => Value::Unset,
        Expression::String(text) => Value::Clear(text.to_string()),
        Expression::Bool(flag) => Value::Clear(flag.value().to_string()),
        Expression::Number(number) => Value::Clear(number.value().to_string()),
        Expression::Array(items) if items.is_empty() => Value::Clear("[]".to_owned()),
        Expression::Parenthesis(inner) => value_of(inner.inner()),
        Expression::StringTemplate(template) => template_value(template.iter()),
        Expression::HeredocTemplate(heredoc) => template_value(heredoc.template.iter()),
        // These two only wrap their argument, which is in the file all the same.
        Expression::FuncCall(call)
            if matches!(call.name.name.as_str(), "sensitive" | "trimspace") =>
        {
            call.args.get(0).map_or(Value::Computed, value_of)
        }
        _ => Value::Computed,
    }
}

fn template_value<'a>(elements: impl Iterator<Item = &'a Element>) -> Value {
    let parts = elements.map(|element| match element {
        Element::Literal(text) => Some(text.to_string()),
        Element::Interpolation(inner) => match value_of(&inner.expr) {
            Value::Clear(text) => Some(text),
            _ => None,
        },
        Element::Directive(_) => None,
    });
    (parts.collect::<Option<String>>()).map_or(Value::Computed, Value::Clear)
}
