//! Inlined frames, from DWARF that is in the program, compressed, or in a separate file.

mod host {
    use std::fs;
    use std::os::unix::fs::symlink;
    use std::path::PathBuf;
    use std::process::Command;

    use npu_trace_tests::*;

    use crate::support::*;

    const BUILD_ID: &str = "0123456789abcdef";
    const BY_BUILD_ID: &str = "usr/lib/debug/.build-id/01/23456789abcdef.debug";

    fn source(name: &str) -> PathBuf {
        repository().join("tests/standins/answers").join(name)
    }

    /// `inlined.c`, as `/bin/job` in a root folder of its own.
    struct Job(TempDir);

    impl Job {
        fn build(build_id: &str) -> Self {
            let job = Self(tempdir().unwrap());
            let mut gcc = Command::new("gcc");
            gcc.args(["-g", "-O2", "-static", "-Wl,--eh-frame-hdr"]);
            gcc.arg(format!("-Wl,--build-id=0x{build_id}")).arg(source("inlined.c"));
            text(gcc.arg("-o").arg(job.path("bin/job")));
            job
        }

        /// Makes the folders on the way.
        fn path(&self, inside: &str) -> PathBuf {
            let path = self.0.path().join(inside);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            path
        }

        fn objcopy(&self, arguments: &[&str]) {
            text(Command::new("objcopy").current_dir(self.0.path()).args(arguments));
        }

        /// Leaves the program only the API's symbol, and a link to `/job.debug` with all the rest.
        fn split(build_id: &str) -> Self {
            let job = Self::build(build_id);
            job.objcopy(&[
                "--only-keep-debug",
                "--compress-debug-sections",
                "bin/job",
                "job.debug",
            ]);
            job.objcopy(&["-S", "-KaclrtMalloc", "--add-gnu-debuglink=job.debug", "bin/job"]);
            job
        }

        fn rename(&self, from: &str, to: &str) {
            fs::rename(self.path(from), self.path(to)).unwrap();
        }

        fn trace(&self) -> Trace {
            run(Command::new("chroot").arg(self.0.path()).arg("/bin/job"), &["--stacks"])
        }
    }

    fn stack(trace: &Trace) -> &Value {
        &row(&trace.summary, "allocation_sites", json!({"live_bytes": MIB}))["stack"]
    }

    #[track_caller]
    fn assert_named(trace: &Trace) {
        let stack = stack(trace);
        let expected = ["grab", "reserve", "step", "main"];
        assert_eq!(functions(stack)[..4], expected);
        for (depth, function) in expected.into_iter().enumerate() {
            let file = source(if function == "grab" { "inlined.h" } else { "inlined.c" });
            let text = fs::read_to_string(&file).unwrap();
            let index = text.lines().position(|line| line.ends_with(&format!("// in {function}")));
            let frame = &stack[depth];
            assert_fields(
                frame,
                json!({"file": file, "line": index.unwrap() + 1, "library": "job"}),
            );
            assert_eq!(frame["inlined"] == true, depth < 2, "{frame}");
        }
    }

    #[track_caller]
    fn assert_unnamed(trace: &Trace) {
        let stack = stack(trace);
        assert_eq!(functions(stack)[..2], ["?", "?"]);
        assert_fields(&stack[0], json!({"file": null, "line": null, "library": "job"}));
    }

    #[test]
    fn each_inlined_function_has_a_frame_with_its_own_line() {
        let trace = Job::build(BUILD_ID).trace();
        assert_named(&trace);
        assert_eq!(report(&trace.recording)["allocation_sites"], trace.summary["allocation_sites"]);
        let screen = screen(&trace.recording, &["--memory"]);
        line_with(&screen, &["inlined.h:", "grab (job)", "MiB"]);
        line_with(&screen, &["from inlined.c:", "step (job)"]);
    }

    #[test]
    fn compressed_dwarf_is_read() {
        for format in ["zlib", "zstd"] {
            let job = Job::build(BUILD_ID);
            job.objcopy(&[&format!("--compress-debug-sections={format}"), "bin/job"]);
            let sections = text(Command::new("readelf").arg("-t").arg(job.path("bin/job")));
            assert!(sections.contains(&format.to_uppercase()), "{sections}");
            assert_named(&job.trace());
        }
    }

    #[test]
    fn a_debug_file_is_found_in_each_usual_place_of_the_targets_root() {
        let job = Job::split(BUILD_ID);
        assert_unnamed(&job.trace());
        let by_link = ["bin/job.debug", "bin/.debug/job.debug", "usr/lib/debug/bin/job.debug"];
        for place in by_link.into_iter().chain([BY_BUILD_ID]) {
            job.rename("job.debug", place);
            assert_named(&job.trace());
            job.rename(place, "job.debug");
        }
    }

    #[test]
    fn the_debug_file_of_another_build_is_not_used() {
        let job = Job::split(BUILD_ID);
        let other = Job::split("fedcba9876543210");
        for place in ["bin/job.debug", BY_BUILD_ID] {
            fs::copy(other.path("job.debug"), job.path(place)).unwrap();
        }
        assert_unnamed(&job.trace());
    }

    #[test]
    fn a_symlink_means_what_it_means_to_the_target_and_a_pipe_is_passed_over() {
        let job = Job::split(BUILD_ID);
        text(Command::new("mkfifo").arg(job.path(BY_BUILD_ID)));
        // Only outside the target's root does this lead to the file.
        symlink(job.path("job.debug"), job.path("bin/job.debug")).unwrap();
        assert_unnamed(&job.trace());
        symlink("/job.debug", job.path("bin/.debug/job.debug")).unwrap();
        assert_named(&job.trace());
    }
}
