//! The tracer runs as root, and reads what anyone may have written.

use std::fs::{File, create_dir, read, read_dir, write};
use std::os::unix::fs::{lchown, symlink};

use crate::support::*;

#[track_caller]
fn assert_printable(output: &str) {
    let control = output.chars().find(|&c| c.is_control() && c != '\n');
    assert_eq!(control, None, "in {output:?}");
}

#[test]
fn hostile_strings_and_pointers_reach_the_terminal_as_plain_text() {
    let scene = Scene::new();
    create_dir(scene.path("\x1b[31m\r")).unwrap();
    scene.add("runtime", "\x1b[31m\r/libruntime.so");
    let mut hostile = linked("hostile");
    hostile.env("LD_LIBRARY_PATH", scene.path("\x1b[31m\r")).env("SLURM_JOB_ID", "\x1b[5m");
    let mut target = Child::ready(hostile.arg("\x1b]0;title\x07\u{9b}2J"));
    let (pid, recording) = (target.pid().to_string(), scene.path("trace.npt"));
    for command in ["ps", "list", "doctor"] {
        assert_printable(&text(npu_trace().args([command, "-p", &pid])));
    }

    let mut attach = npu_trace();
    let mut tracer =
        Child::spawn(attach.args(["attach", "-v", "--print", "-p", &pid, "-o"]).arg(&recording));
    tracer.stderr_line(|line| line.starts_with("npu-trace: tracing"));
    let answers = as_pid(target.pid(), finish(&mut target));
    let (status, stdout, stderr) = tracer.finish();
    assert!(status.success(), "{status}:\n{stderr}");
    assert!(stdout.contains("escape") && stdout.contains("ordinary"), "{stdout}");
    assert_printable(&stdout);
    assert_printable(&stderr);
    for command in [&["report"][..], &["report", "--json"], &["export", "--format", "jsonl"]] {
        assert_printable(&text(npu_trace().args(command).arg(&recording)));
    }

    let summary = report(&recording);
    assert_exact(&summary, &answers);
    assert_eq!(row(&summary, "kernels", json!({"name": "ordinary"}))["launches"], 1);
    let records = export(&recording);
    let names: Vec<_> =
        calls_of(&records, "aclrtBinaryGetFunction").iter().map(|c| &c["args"]["name"]).collect();
    assert!(names[1].as_str().unwrap().starts_with("bytes"), "{}", names[1]);
    let kept = names[2].as_str().unwrap().matches('h').count();
    assert!((4000..=4096).contains(&kept), "{kept} letters of the huge name were kept");
    // The four pointers that lead nowhere, passed twice each.
    assert!(names[4..12].iter().all(|name| name.is_null()), "{:?}", &names[4..12]);
    for copies in rows(&summary, "copies", json!({})) {
        assert_eq!(copies["bytes"], Value::Null, "{copies}");
    }
}

/// Offsets into a 64-bit ELF file.
mod elf {
    pub const PROGRAM_HEADERS: usize = 0x20;
    pub const SECTION_HEADERS: usize = 0x28;
    pub const PROGRAM_HEADER_COUNT: usize = 0x38;
    pub const SECTION_COUNT: usize = 0x3c;
    pub const SECTION_HEADER_BYTES: usize = 64;
    pub const SECTION_OFFSET: usize = 0x18;
    pub const SECTION_SIZE: usize = 0x20;
    pub const SECTION_LINK: usize = 0x28;
    pub const DYNAMIC_SYMBOLS: u8 = 11;
}

/// Writes broken copies of the runtime, and gives their names.
fn write_malformed_libraries(scene: &Scene) -> Vec<String> {
    let good = read(scene.path("first.so")).unwrap();
    let word = |at: usize| usize::from_le_bytes(good[at..at + 8].try_into().unwrap());
    let mut sections = (word(elf::SECTION_HEADERS)..good.len()).step_by(elf::SECTION_HEADER_BYTES);
    let symbols = sections.find(|at| good[at + 4] == elf::DYNAMIC_SYMBOLS).unwrap();
    let with = |at: usize, bytes: &[u8]| [&good[..at], bytes, &good[at + bytes.len()..]].concat();

    let mut files: Vec<Vec<u8>> =
        [4, 63, 200, good.len() / 2].map(|end| good[..end].to_vec()).into();
    for at in [
        elf::PROGRAM_HEADERS,
        elf::SECTION_HEADERS,
        elf::PROGRAM_HEADER_COUNT,
        elf::SECTION_COUNT,
        symbols + elf::SECTION_OFFSET,
        symbols + elf::SECTION_SIZE,
        symbols + elf::SECTION_LINK,
    ] {
        files.extend([with(at, &[0xff; 8]), with(at, &[0xff; 2]), with(at, &[0; 2])]);
    }
    // Symbols at the end of the address space, and symbols as long as it.
    for field in [8, 16] {
        let (mut file, table) = (good.clone(), word(symbols + elf::SECTION_OFFSET));
        for symbol in file[table..table + word(symbols + elf::SECTION_SIZE)].chunks_mut(24) {
            symbol[field..field + 8].fill(0xff);
        }
        files.push(file);
    }
    let mut names = vec![];
    for (index, file) in files.iter().enumerate() {
        names.push(format!("broken{index}.so"));
        write(scene.path(&names[index]), file).unwrap();
    }

    // A sparse file that does hold the 24 GiB of symbols that it claims.
    write(scene.path("huge.so"), with(symbols + elf::SECTION_SIZE, &(24u64 << 30).to_le_bytes()))
        .unwrap();
    File::options().write(true).open(scene.path("huge.so")).unwrap().set_len(25 << 30).unwrap();
    names.push("huge.so".into());
    names
}

#[test]
fn malformed_and_oversized_libraries_do_not_keep_a_sound_one_from_being_probed() {
    let scene = Scene::new();
    let maps: String =
        write_malformed_libraries(&scene).iter().map(|name| format!("map {name} ")).collect();
    let mut target = scene.start(&format!(
        "{maps} load ./first.so gate call {STREAM} 4 {maps} load ./second.so gate call {EVENT} 30"
    ));
    let mut tracer = Tracer::attach(target.pid(), &[]);
    advance(&mut target);
    tracer.wait_for_probes(target.pid(), "second.so");
    let answers = finish(&mut target);
    let summary = tracer.wait().summary;
    assert_exact(&summary, &answers);
    assert_noted(&summary, "huge.so");

    for name in ["first.so", "broken0.so", "huge.so"] {
        let error = refusal(npu_trace().arg("report").arg(scene.path(name)));
        assert!(error.contains("recording"), "{error}");
    }
}

#[test]
fn another_users_symlink_in_an_output_path_is_refused() {
    let scene = Scene::new();
    let script = format!("load ./first.so gate call {STREAM} 4");
    let recording = trace(&mut scene.actor(&script), &[]);
    let mut target = scene.start(&script);
    create_dir(scene.path("precious")).unwrap();
    write(scene.path("precious/file"), "untouched").unwrap();
    for (link, to) in
        [("file", "precious/file"), ("dangling", "precious/new"), ("folder", "precious")]
    {
        symlink(scene.path(to), scene.path(link)).unwrap();
        lchown(scene.path(link), Some(NOBODY), Some(NOBODY)).unwrap();
    }
    symlink("file", scene.path("ours_to_theirs")).unwrap();

    let (pid, input) = (target.pid().to_string(), recording.recording.to_str().unwrap());
    let attach = ["attach", "-p", &pid, "-d", "1s", "-o"];
    let export = ["export", input, "--format", "jsonl", "-o"];
    let outputs = ["file", "dangling", "folder/new", "ours_to_theirs"];
    for (command, outputs) in [(&attach[..], &outputs[..1]), (&export[..], &outputs[..])] {
        for output in outputs {
            let error = refusal(npu_trace().args(command).arg(scene.path(output)));
            assert!(error.contains("link"), "{error}");
        }
    }
    assert_eq!(read(scene.path("precious/file")).unwrap(), b"untouched");
    assert_eq!(read_dir(scene.path("precious")).unwrap().count(), 1);
    assert_eq!(finish(&mut target)[0]["calls"], 4);

    symlink("precious", scene.path("ours")).unwrap();
    text(npu_trace().args(export).arg(scene.path("ours/new")));
    let written = String::from_utf8(read(scene.path("precious/new")).unwrap()).unwrap();
    assert_eq!(calls_of(&objects(&written), STREAM).len(), 4);
}

mod host {
    use crate::support::*;

    fn crc32(bytes: &[u8]) -> u32 {
        let shift = |crc: u32, _| (crc >> 1) ^ (0xedb8_8320 * (crc & 1));
        !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), shift))
    }

    #[test]
    fn a_chunk_that_claims_more_than_the_limit_is_refused() {
        let header = [*b"\xffCHK", ((64u32 << 20) + 1).to_le_bytes(), [0; 4]].concat();
        let file = [&b"NPUTRACE\x01\0\0\0"[..], &header, &crc32(&header).to_le_bytes()].concat();
        let folder = tempdir().unwrap();
        let path = folder.path().join("huge.npt");
        std::fs::write(&path, file).unwrap();
        let error = refusal(npu_trace().arg("report").arg(&path));
        assert!(error.contains("64 mib"), "{error}");
    }
}
