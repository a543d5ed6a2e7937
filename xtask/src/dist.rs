//! What is released: a static binary, a tarball and a Debian package.

use std::env::consts::ARCH;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectKind, ObjectSection};

use crate::cargo::cargo;
use crate::shell::{Run, command, files_under, has_extension, repository};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// That of RHEL 8. The helper is loaded into the target, so it must make do with the target's glibc.
const GLIBC_BASELINE: u32 = 28;

/// Sources in the repository, and where they are installed.
const FILES: [(&str, &str); 6] = [
    ("deploy/daemon.toml", "etc/npu-trace/daemon.toml"),
    ("deploy/systemd/npu-trace.service", "lib/systemd/system/npu-trace.service"),
    ("deploy/prometheus/rules.yml", "usr/share/npu-trace/rules.yml"),
    ("deploy/grafana/dashboard.json", "usr/share/npu-trace/dashboard.json"),
    ("LICENSE-MIT", "usr/share/doc/npu-trace/copyright"),
    ("LICENSE-APACHE", "usr/share/doc/npu-trace/LICENSE-APACHE"),
];
const COMPLETIONS: [(&str, &str); 3] = [
    ("npu-trace.bash", "usr/share/bash-completion/completions/npu-trace"),
    ("_npu-trace", "usr/share/zsh/vendor-completions/_npu-trace"),
    ("npu-trace.fish", "usr/share/fish/vendor_completions.d/npu-trace.fish"),
];

pub fn run() -> Result<()> {
    let (target, folder) = (format!("{ARCH}-unknown-linux-gnu"), repository().join("target/dist"));
    let mut build = cargo("build");
    build.args(["--release", "--locked", "--package", "npu-trace", "--target", &target]);
    build.env("RUSTFLAGS", "-Ctarget-feature=+crt-static -Cstrip=symbols").run()?;
    let binary = repository().join("target").join(target).join("release/npu-trace");
    let bytes = fs::read(&binary)?;
    let is_static = object::File::parse(&*bytes)?.section_by_name(".interp").is_none();
    ensure!(is_static, "{} needs a loader, and so is not static", binary.display());
    package(&binary, &folder)
}

pub fn package(binary: &Path, folder: &Path) -> Result<()> {
    let binary = std::path::absolute(binary)?;
    let folder = std::path::absolute(folder)?;
    let newest = newest_glibc_of_helpers(&fs::read(&binary).context(binary.display().to_string())?);
    ensure!(
        newest <= GLIBC_BASELINE,
        "the helper needs glibc 2.{newest}, and may need only 2.{GLIBC_BASELINE}"
    );

    let scratch = tempfile::tempdir()?;
    let name = format!("npu-trace-{VERSION}-{ARCH}");
    let root = scratch.path().join(&name);
    let install = |mode: &str, from: &Path, to: &Path| {
        command("install").args(["-D", "-m", mode]).arg(from).arg(to).run()
    };
    install("755", &binary, &root.join("usr/bin/npu-trace"))?;
    install("755", &binary, &folder.join("npu-trace"))?;
    let generated = tempfile::tempdir()?;
    command(&binary).arg("manual").arg(generated.path()).run()?;
    for page in files_under(generated.path())?.iter().filter(|file| has_extension(file, "1")) {
        let place = root.join("usr/share/man/man1").join(page.file_name().unwrap_or_default());
        install("644", page, &place)?;
        command("gzip").arg("-9n").arg(place).run()?;
    }
    for (base, files) in [(repository(), &FILES[..]), (generated.path(), &COMPLETIONS)] {
        files.iter().try_for_each(|(from, to)| install("644", &base.join(from), &root.join(to)))?;
    }

    let tarball = format!("{name}.tar.gz");
    let mut tar = command("tar");
    tar.args(["--owner=0", "--group=0", "--sort=name", "-czf"]).arg(folder.join(&tarball));
    tar.arg("-C").arg(scratch.path()).arg(name).run()?;
    let deb = debian_package(&root, &folder)?;
    let sums =
        command("sha256sum").current_dir(&folder).args(["npu-trace", &tarball, &deb]).read()?;
    fs::write(folder.join("SHA256SUMS"), &sums)?;
    println!("{}:\n{sums}", folder.display());
    Ok(())
}

/// It does not enable the service: whoever installs a tracer may not want a daemon.
fn debian_package(root: &Path, folder: &Path) -> Result<String> {
    let architecture = if ARCH == "x86_64" { "amd64" } else { "arm64" };
    let control = format!(
        "Package: npu-trace\nVersion: {VERSION}\nArchitecture: {architecture}\nSection: devel\n\
         Priority: optional\nMaintainer: The npu-trace authors\n\
         Description: traces the accelerator calls of a running process\n \
         Shows what a process asks of its accelerator, with eBPF and no restart.\n"
    );
    command("install").args(["-d", "-m", "755"]).arg(root.join("DEBIAN")).run()?;
    fs::write(root.join("DEBIAN/control"), control)?;
    fs::write(root.join("DEBIAN/conffiles"), format!("/{}\n", FILES[0].1))?;
    let name = format!("npu-trace_{VERSION}_{architecture}.deb");
    let mut build = command("dpkg-deb");
    build
        .args(["--root-owner-group", "-Zgzip", "--build"])
        .arg(root)
        .arg(folder.join(&name))
        .read()?;
    Ok(name)
}

/// The highest N of GLIBC_2.N that any shared library embedded in the binary asks for.
fn newest_glibc_of_helpers(binary: &[u8]) -> u32 {
    let needs = |start: usize| {
        // A copy, since the parser needs it aligned.
        let bytes = binary[start..].to_vec();
        let file =
            object::File::parse(&*bytes).ok().filter(|file| file.kind() == ObjectKind::Dynamic)?;
        let names = String::from_utf8_lossy(file.section_by_name(".dynstr")?.data().ok()?);
        let minor = |name: &str| name.strip_prefix("GLIBC_2.")?.split('.').next()?.parse().ok();
        names.split('\0').filter_map(minor).max()
    };
    let starts = (1..binary.len()).filter(|&start| binary[start..].starts_with(b"\x7fELF\x02\x01"));
    starts.filter_map(needs).max().unwrap_or(0)
}
