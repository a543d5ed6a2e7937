//! Formatters and linters, for every language in the repository.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::cargo::cargo;
use crate::shell::{Run, cache, command, files_under, has_extension, repository, setup};
use crate::steps::Steps;
use crate::{ebpf, imports};

pub fn run() -> Result<()> {
    setup(&["packages", "linters"])?;
    let mut steps = Steps::default();
    steps.run("imports", imports::check);
    rust(&mut steps);

    let mut files = files_under(repository())?;
    files.extend(files_under(&repository().join(".ci"))?);
    let scripts = files.iter().filter(|file| is_shell(file));
    steps.run("shellcheck", || command("shellcheck").arg("--external-sources").args(scripts).run());
    python(&mut steps, &files);
    steps.finish()
}

fn rust(steps: &mut Steps) {
    let manifests =
        ["Cargo.toml", "tracer-ebpf/Cargo.toml", "tracer-preload/Cargo.toml", "fuzz/Cargo.toml"];
    for manifest in manifests.into_iter().filter(|path| repository().join(path).exists()) {
        steps.run(&format!("rustfmt {manifest}"), || {
            let mut format = cargo("fmt");
            // `--all` would follow the others' path dependencies back into the workspace.
            format.args((manifest == "Cargo.toml").then_some("--all"));
            format.args(["--check", "--manifest-path", manifest]).run()
        });
        steps.run(&format!("clippy {manifest}"), || {
            clippy(manifest)?.args(["--quiet", "--", "--deny=warnings"]).run()
        });
    }
}

fn clippy(manifest: &str) -> Result<Command> {
    if manifest.starts_with("tracer-ebpf") {
        return ebpf::cargo_for("clippy", "x86_64");
    }
    let mut clippy = cargo("clippy");
    clippy.args(["--manifest-path", manifest, "--workspace", "--all-features"]);
    // The helper has its own panic handler, so it cannot be built as a test.
    clippy.args((!manifest.starts_with("tracer-preload")).then_some("--all-targets"));
    // One folder, so that the fuzz targets reuse the checked dependencies.
    clippy.args(["--target-dir", "target"]);
    Ok(clippy)
}

fn python(steps: &mut Steps, files: &[PathBuf]) {
    let linter = |name| command(cache().join("linters/bin").join(name));
    steps.run("ruff check", || linter("ruff").args(["check", "--quiet"]).run());
    steps.run("ruff format", || linter("ruff").args(["format", "--quiet", "--diff"]).run());

    // The tests' Python imports packages that only their own environments hold.
    let tests = repository().join("tests");
    let is_typed = |file: &&PathBuf| has_extension(file, "py") && !file.starts_with(&tests);
    let typed: Vec<_> = files.iter().filter(is_typed).collect();
    if !typed.is_empty() {
        let options = ["--strict", "--ignore-missing-imports"];
        steps.run("mypy", || linter("mypy").args(options).args(typed).run());
    }
}

fn is_shell(file: &Path) -> bool {
    let names_a_shell = |text: String| {
        text.lines().next().is_some_and(|line| line.starts_with("#!") && line.ends_with("sh"))
    };
    has_extension(file, "sh")
        || file.extension().is_none() && fs::read_to_string(file).is_ok_and(names_a_shell)
}
