//! Headless Chromium, driven over its debugging pipe, so that it listens on no port.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use npu_trace_tests::*;

/// The sandbox refuses to run as root, and no name resolves.
const START: &str = "exec chromium-headless-shell --remote-debugging-pipe --no-sandbox --disable-gpu \
    --disable-dev-shm-usage --disable-background-networking --disable-component-update \
    --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir=profile --window-size=1280,900 \
    3<&0 4>&0 </dev/null >log 2>&1";

pub struct Browser {
    process: std::process::Child,
    pipe: BufReader<UnixStream>,
    session: Value,
    last_id: u64,
    events: Vec<Value>,
    folder: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let folder = tempdir().unwrap();
        let (ours, theirs) = UnixStream::pair().unwrap();
        // Only a hang reaches this.
        ours.set_read_timeout(Some(Duration::from_secs(240))).unwrap();
        let process = Command::new("sh")
            .args(["-c", START])
            .current_dir(&folder)
            .envs([("HOME", folder.path()), ("TMPDIR", folder.path())])
            .stdin(OwnedFd::from(theirs))
            .process_group(0)
            .spawn()
            .unwrap();
        let pipe = BufReader::new(ours);
        let mut browser =
            Self { process, pipe, session: Value::Null, last_id: 0, events: vec![], folder };
        let target = browser.ask("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        browser.session = browser.ask("Target.attachToTarget", attach)["sessionId"].take();
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.ask(&format!("{domain}.enable"), json!({}));
        }
        browser.ask("Page.setLifecycleEventsEnabled", json!({"enabled": true}));
        browser
    }

    fn receive(&mut self) -> Value {
        let mut message = Vec::new();
        let read = self.pipe.read_until(0, &mut message);
        if read.is_err() || message.pop() != Some(0) {
            let log = std::fs::read_to_string(self.folder.path().join("log"));
            panic!("Chromium has stopped answering ({read:?}):\n{}", log.unwrap_or_default());
        }
        let message: Value = serde_json::from_slice(&message).unwrap();
        self.events.extend(message.get("method").map(|_| message.clone()));
        message
    }

    #[track_caller]
    pub fn ask(&mut self, method: &str, parameters: Value) -> Value {
        self.last_id += 1;
        let mut request = json!({"id": self.last_id, "method": method, "params": parameters});
        if !self.session.is_null() {
            request["sessionId"] = self.session.clone();
        }
        // If it has gone, the read says why.
        let _ = self.pipe.get_mut().write_all(format!("{request}\0").as_bytes());
        loop {
            let mut answer = self.receive();
            if answer["id"] == self.last_id {
                assert!(answer["error"].is_null(), "{request} gave {answer}");
                return answer["result"].take();
            }
        }
    }

    /// Writes the page with `report --html` and these arguments, and loads it. Gives its size.
    #[track_caller]
    pub fn report(&mut self, recordings: &[&Path], options: &[&str]) -> u64 {
        let page = self.folder.path().join(format!("{}.html", self.last_id));
        let mut report = npu_trace();
        assert_eq!(
            text(report.args(["report", "--html"]).arg(&page).args(recordings).args(options)),
            ""
        );
        self.events.clear();
        let loader = self
            .ask("Page.navigate", json!({"url": format!("file://{}", page.display())}))["loaderId"]
            .take();
        let is_load = |event: &Value| {
            event["params"]["name"] == "load" && event["params"]["loaderId"] == loader
        };
        while !self.events.iter().any(is_load) {
            self.receive();
        }
        page.metadata().unwrap().len()
    }

    #[track_caller]
    pub fn evaluate(&mut self, script: &str) -> Value {
        let mut answer =
            self.ask("Runtime.evaluate", json!({"expression": script, "returnByValue": true}));
        assert!(answer["exceptionDetails"].is_null(), "{script} gave {answer}");
        answer["result"]["value"].take()
    }

    /// The text of each element that matches and is not hidden.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let found = format!("[...document.querySelectorAll({selector:?})]");
        let script = format!(
            "{found}.filter(node => !node.closest('[hidden]')).map(node => node.textContent.trim())"
        );
        serde_json::from_value(self.evaluate(&script)).unwrap()
    }

    /// The rows of a table, each as its cells by title, for `row` and `rows` under the name `rows`.
    #[track_caller]
    pub fn table(&mut self, id: &str) -> Value {
        self.evaluate(&format!(
            "{{ const [titles, ...rows] = [...document.getElementById('{id}').rows]
                  .map(row => [...row.cells].map(cell => cell.textContent.trim()));
               ({{rows: rows.map(row => Object.fromEntries(row.map((cell, at) => [titles[at], cell])))}}) }}"
        ))
    }

    /// Scrolls to the element that matches and holds `text`, and gives its box.
    #[track_caller]
    pub fn find(&mut self, selector: &str, text: &str) -> Value {
        self.evaluate(&format!(
            "{{ const node = [...document.querySelectorAll({selector:?})].find(node => node.textContent.includes({text:?}));
               node.scrollIntoView({{block: 'center'}});
               node.getBoundingClientRect().toJSON() }}"
        ))
    }

    /// Clicks whatever is drawn at the middle of that element.
    #[track_caller]
    pub fn click(&mut self, selector: &str, text: &str) {
        let Value::Object(place) = self.find(selector, text) else { unreachable!() };
        let [x, y] = [("x", "width"), ("y", "height")].map(|(start, size)| {
            place[start].as_f64().unwrap() + place[size].as_f64().unwrap() / 2.0
        });
        self.evaluate(&format!("document.elementFromPoint({x}, {y}).click()"));
    }

    /// The page has thrown nothing, broken no rule of its policy, and asked for nothing but itself.
    #[track_caller]
    pub fn assert_quiet(&mut self) {
        self.evaluate("0");
        let of = |method: &str| {
            Vec::from_iter(self.events.iter().filter(|event| event["method"] == method))
        };
        let mut complaints = [of("Runtime.exceptionThrown"), of("Log.entryAdded")].concat();
        // Those of other sources, such as "violation", are about a slow machine.
        complaints.retain(|event| {
            event["params"]["entry"]["source"].as_str().is_none_or(|source| source == "security")
        });
        assert!(complaints.is_empty(), "{complaints:?}");
        let requests = of("Network.requestWillBeSent");
        assert!(
            requests.iter().all(|request| request["params"]["type"] == "Document")
                && requests.len() == 1,
            "{requests:?}"
        );
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // SAFETY: `kill` takes no pointers, and the group was made for this browser.
        unsafe { libc::kill(-(self.process.id() as i32), libc::SIGKILL) };
        let _ = self.process.wait();
    }
}
