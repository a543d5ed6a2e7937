//! Turns a row into an [`Api`] and its capture plan. The grammar is in docs/catalog.md.
//!
//! Rows also come from recordings, so a bad one is an error and never a panic.

use anyhow::{Context, Result, bail, ensure};
use npu_trace_common::{MAX_WORDS, Plan, Read, doorbell, read, special};

use super::Vendor;
use super::abi::Words;
use super::api::{Api, Argument, Element, Kind, Resource, Role, Source, Step, Type};
use super::call::decode_plain;
use super::results::ResultType;
use crate::base::arch::Arch;
use crate::model::record::{Direction, MemoryKind};

const U64_ELEMENT: Element =
    Element { spelling: "u64", bytes: 8, decode: |bytes| decode_plain(Type::U64, bytes) };

/// A row may use the types and error tables of any of `vendors`, as HIP's use CUDA's enums.
pub fn row(row: &str, arch: Arch, vendors: &[&Vendor]) -> Result<Api> {
    let (name, rest) = row.split_once('(').context("no argument list")?;
    let (arguments, rest) = rest.rsplit_once(')').context("no end of the argument list")?;
    let mut attributes = rest.split_whitespace();
    let kind = attributes.next().and_then(Kind::from_name).context("unknown kind")?;
    let mut api = Api {
        name: name.into(),
        domain: "".into(),
        row: row.into(),
        kind,
        result: ResultType::Int,
        arguments: Vec::new(),
        roles: [u8::MAX; _],
        plan: Plan::default(),
        register_words: arch.argument_registers(),
        memory: None,
        direction: None,
        resource: None,
        step: None,
        requires_symbol: None,
        parent_runtime: None,
        profiler: None,
        element_bytes: 1,
        asynchronous: false,
        hot: false,
        polls: false,
        loads_tools: false,
        has_secrets: false,
        host_stub: false,
        rings_doorbell: false,
        work_items: false,
        not_current: false,
        per_thread_stream: ["_ptsz", "_ptds", "_spt"].iter().any(|end| name.ends_with(end)),
    };
    for attribute in attributes {
        set_attribute(&mut api, attribute, vendors)
            .with_context(|| format!("bad attribute {attribute}"))?;
    }
    let mut parser =
        Arguments { api: &mut api, vendors, words: Words::new(arch), lengths: Vec::new() };
    for argument in split_outside_brackets(arguments) {
        parser.add(argument).with_context(|| format!("bad argument {argument}"))?;
    }
    parser.finish()?;
    let vendor = vendors.iter().find(|vendor| vendor.domains.contains(&&*api.domain));
    api.profiler = vendor
        .and_then(|vendor| vendor.profiler)
        .filter(|profiler| profiler.domain == &*api.domain);
    complete_plan(&mut api, vendors);
    Ok(api)
}

fn set_attribute(api: &mut Api, attribute: &str, vendors: &[&Vendor]) -> Result<()> {
    match attribute.split_once('=').unwrap_or((attribute, "")) {
        ("domain", value) => api.domain = value.into(),
        ("result", value) => {
            api.result = ResultType::from_name(value, vendors).context("no such result")?
        }
        ("benign", value) => api.plan.benign = value.parse()?,
        ("memory", value) => {
            api.memory = Some(MemoryKind::from_name(value).context("no such memory")?)
        }
        ("direction", value) => {
            api.direction = Some(Direction::from_name(value).context("no such direction")?)
        }
        ("resource", value) => {
            api.resource = Some(Resource::from_name(value).context("no such resource")?)
        }
        ("step", value) => {
            api.step = Some(Step::from_name(value).context("no such step")?);
        }
        ("beside", value) => api.requires_symbol = Some(value.into()),
        ("under", value) => api.parent_runtime = Some(value.into()),
        ("element", value) => api.element_bytes = value.parse()?,
        ("async", "") => api.asynchronous = true,
        ("polls", "") => api.polls = true,
        ("hot", "") => api.hot = true,
        ("loads_tools", "") => api.loads_tools = true,
        // Rows in recordings of release 0.1 have this, which says nothing about the calls.
        ("unwinds", "") => {}
        ("host_stub", "") => api.host_stub = true,
        ("rings", "") => api.rings_doorbell = true,
        ("work_items", "") => api.work_items = true,
        ("not_current", "") => api.not_current = true,
        ("per_thread_stream", "") => api.per_thread_stream = true,
        _ => bail!("no such attribute"),
    }
    Ok(())
}

fn split_outside_brackets(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let parts = list.split(move |character| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        character == ',' && depth == 0
    });
    parts.map(str::trim).filter(|part| !part.is_empty())
}

/// A type that fits in a struct, with its size.
fn plain_type(spelling: &str, vendors: &[&Vendor]) -> Result<(Type, usize)> {
    Ok(match spelling {
        "u8" => (Type::U8, 1),
        "u16" => (Type::U16, 2),
        "i32" => (Type::I32, 4),
        "u32" => (Type::U32, 4),
        "f32" => (Type::F32, 4),
        "u64" => (Type::U64, 8),
        "ptr" => (Type::Pointer, 8),
        "dim3" => (Type::Dim3, 12),
        _ => {
            let mut enums = vendors.iter().flat_map(|vendor| vendor.enums);
            (Type::Enum(enums.find(|known| known.spelling == spelling).context("unknown type")?), 4)
        }
    })
}

struct Arguments<'a> {
    api: &'a mut Api,
    vendors: &'a [&'a Vendor],
    words: Words,
    /// For each array, its read and the name of its length, which may come later in the list.
    lengths: Vec<(usize, &'a str)>,
}

impl<'a> Arguments<'a> {
    fn add(&mut self, argument: &'a str) -> Result<()> {
        let (name, spelling) = argument.split_once(": ").context("expected NAME: TYPE")?;
        if let Some(fields) = spelling.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
            return self.add_struct(fields);
        }
        let (value_type, source) = if let Some(pointee) = spelling.strip_prefix('*') {
            self.output(pointee)?
        } else if let Some(array) = spelling.strip_prefix('[') {
            self.array(array.trim_end_matches(']'))?
        } else if let Some(bytes) = spelling.strip_prefix("id") {
            (Type::Id, self.blob(read::FIXED, bytes.parse()?)?)
        } else if let Some(bytes) = spelling.strip_prefix("value") {
            (Type::Id, self.large_struct(bytes.parse()?)?)
        } else if spelling == "str" {
            (Type::Text, self.blob(read::TEXT, 0)?)
        } else if spelling == "record" {
            self.api.plan.special = special::RECORD;
            self.output("ptr")?
        } else {
            let (value_type, bytes) = plain_type(spelling, self.vendors)?;
            (value_type, self.by_value(bytes))
        };
        self.push(name, spelling, value_type, source)
    }

    fn push(&mut self, name: &str, spelling: &str, value_type: Type, source: Source) -> Result<()> {
        let index = self.api.arguments.len();
        ensure!(index < 64, "too many arguments");
        if let Some(role) = Role::from_name(name) {
            self.api.roles[role as usize] = index as u8;
        }
        let is_secret = matches!(Role::from_name(name), Some(Role::Key | Role::Id))
            && matches!(value_type, Type::Text | Type::Id);
        self.api.has_secrets |= is_secret;
        let name = name.into();
        let spelling = spelling.into();
        self.api.arguments.push(Argument { name, spelling, value_type, source, is_secret });
        Ok(())
    }

    fn by_value(&mut self, bytes: usize) -> Source {
        let count = bytes.div_ceil(8);
        Source::Words { first: self.words.take(count), count }
    }

    fn large_struct(&mut self, bytes: u16) -> Result<Source> {
        if self.words.passes_large_structs_by_pointer() {
            self.blob(read::FIXED, bytes.into())
        } else {
            Ok(self.by_value(bytes.into()))
        }
    }

    fn output(&mut self, pointee: &str) -> Result<(Type, Source)> {
        let (value_type, bytes) = plain_type(pointee, self.vendors)?;
        let plan = &mut self.api.plan;
        let index = plan.output_bytes.iter().position(|&bytes| bytes == 0);
        let index = index.context("more than two outputs")?;
        plan.kept_words[index] = self.words.take(1) as u8;
        plan.output_bytes[index] = if bytes == 8 { 8 } else { 4 };
        Ok((value_type, Source::Output(index)))
    }

    fn read(&mut self, kind: u8, bytes: u32) -> Result<usize> {
        let reads = &mut self.api.plan.reads;
        let index = reads.iter().position(|read| read.kind == read::NONE);
        let index = index.context("more than three strings, structs, arrays and ids")?;
        reads[index] = Read { bytes, kind, pointer_word: self.words.take(1) as u8, length_word: 0 };
        Ok(index)
    }

    fn blob(&mut self, kind: u8, bytes: u32) -> Result<Source> {
        Ok(Source::Blob { index: self.read(kind, bytes)?, offset: 0 })
    }

    fn array(&mut self, array: &'a str) -> Result<(Type, Source)> {
        let (element, length) = array.split_once("; ").context("expected [TYPE; LENGTH]")?;
        let elements = self.vendors.iter().flat_map(|vendor| vendor.elements);
        let element = elements.chain([&U64_ELEMENT]).find(|known| known.spelling == element);
        let element = element.context("unknown element type")?;
        let kind = if length == "communicator" { read::PER_RANK } else { read::ARRAY };
        let index = self.read(kind, element.bytes as u32)?;
        self.lengths.push((index, length));
        Ok((Type::Array(element), Source::Blob { index, offset: 0 }))
    }

    fn add_struct(&mut self, fields: &str) -> Result<()> {
        let index = self.read(read::FIXED, 0)?;
        for field in split_outside_brackets(fields) {
            let (name, rest) = field.split_once(": ").context("expected NAME: TYPE@OFFSET")?;
            let (spelling, offset) = rest.split_once('@').context("no offset")?;
            let offset = usize::from(offset.parse::<u16>()?);
            let (value_type, bytes) = plain_type(spelling, self.vendors)?;
            let length = &mut self.api.plan.reads[index].bytes;
            *length = (*length).max((offset + bytes) as u32);
            self.push(name, spelling, value_type, Source::Blob { index, offset })?;
        }
        Ok(())
    }

    fn finish(self) -> Result<()> {
        ensure!(self.words.used <= MAX_WORDS, "more than {MAX_WORDS} words of arguments");
        self.api.plan.words = self.words.used as u8;
        for (index, name) in self.lengths {
            let length = self.api.arguments.iter().find(|argument| &*argument.name == name);
            let word = word_of(length).with_context(|| format!("no argument {name}"))?;
            self.api.plan.reads[index].length_word = word.into();
        }
        Ok(())
    }
}

fn word_of(argument: Option<&Argument>) -> Option<u8> {
    match argument?.source {
        Source::Words { first, .. } => Some(first as u8),
        _ => None,
    }
}

/// Adds what follows from the kind rather than from the types.
fn complete_plan(api: &mut Api, vendors: &[&Vendor]) {
    let is_output =
        |role| api.argument(role).is_some_and(|argument| argument.source == Source::Output(0));
    let remembered = match api.kind {
        Kind::Join if is_output(Role::Communicator) => {
            word_of(api.argument(Role::Ranks)).zip(Some(special::NEW_COMMUNICATOR))
        }
        Kind::Query if is_output(Role::Ranks) => {
            word_of(api.argument(Role::Communicator)).zip(Some(special::COMMUNICATOR_SIZE))
        }
        _ => None,
    };
    let plan = &mut api.plan;
    if let Some((word, special)) = remembered {
        (plan.kept_words[1], plan.special) = (word, special);
    }
    plan.failure = api.result.failure();
    plan.wants_caller =
        matches!(api.kind, Kind::Allocate | Kind::Launch | Kind::Profiler | Kind::Records).into();
    plan.wants_caller |= u8::from(api.parent_runtime.is_some());
    if api.kind == Kind::Doorbell {
        (plan.reads[0].kind, plan.words) = (read::DOORBELL, doorbell::WORDS);
        plan.queue = vendors.iter().find_map(|vendor| vendor.queue).unwrap_or_default();
    }
    if api.kind == Kind::Prepare {
        plan.special = special::TRAILING_OUTPUTS;
        plan.words = MAX_WORDS as u8;
    }
    if let Some(profiler) = api.profiler.filter(|_| api.kind == Kind::Records) {
        plan.record_texts = profiler.record_texts();
    }
}
