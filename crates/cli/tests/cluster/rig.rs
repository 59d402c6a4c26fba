//! Three real NATS servers on the shipped configuration, and nodes as real processes.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use sessiondb::Store;
use sessiondb_net::Connect;
use sessiondb_replica::ConnectOptions;

pub const TOKEN: &str = "the-token-of-every-node";
const PASSWORD: &str = "the-password-of-nats";
pub const ADMIN_PASSWORD: &str = "the-password-of-its-admin";
pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// A process that can be started again, and that is killed when this is dropped.
pub struct Process {
    pub command: Command,
    pub child: Option<Child>,
}

impl Process {
    pub fn start(&mut self) {
        self.child = Some(self.command.spawn().expect("`./test` builds nats-server"));
    }

    pub fn kill(&mut self) {
        self.child.take().map(|mut child| (child.kill(), child.wait()));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

pub struct Rig {
    pub servers: Vec<Process>,
    /// The servers' URLs, with commas between.
    pub urls: String,
    /// Where the nodes listen.
    node_ports: [u16; 3],
    folder: tempfile::TempDir,
}

/// Ports below the range that connections take theirs from, so that they stay free over a restart.
pub fn free_ports<const COUNT: usize>() -> [u16; COUNT] {
    let bind = || TcpListener::bind(("127.0.0.1", fastrand::u16(10_000..30_000))).ok();
    let listeners: Vec<_> = std::iter::repeat_with(bind).flatten().take(COUNT).collect();
    std::array::from_fn(|index| listeners[index].local_addr().unwrap().port())
}

/// Writes `cert.pem` and `key.pem`, for loopback.
pub fn write_certificate(dir: &Path) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    fs::write(dir.join("cert.pem"), made.cert.pem()).unwrap();
    fs::write(dir.join("key.pem"), made.signing_key.serialize_pem()).unwrap();
}

/// Waits until `is_done`, and fails the test if that takes too long.
pub fn eventually(what: &str, mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(90), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

impl Rig {
    pub fn start() -> Self {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let ports: [u16; 9] = free_ports();
        let [client_ports, route_ports, node_ports] = ports.as_chunks::<3>().0.try_into().unwrap();
        let urls = client_ports.map(|port| format!("tls://127.0.0.1:{port}")).join(",");
        let mut rig = Self { servers: Vec::new(), urls, node_ports, folder };
        write_certificate(rig.folder.path());
        for index in 0..3 {
            let mut command = Command::new(format!("{ROOT}/target/tools/nats-server"));
            command
                .args(["--config", &format!("{ROOT}/deploy/nats.conf")])
                .stderr(rig.log(&format!("nats-{index}")));
            let quoted = |name: &str| format!("{:?}", rig.path(name));
            let route = |(number, port)| {
                (format!("NATS_ROUTE_{number}"), format!("nats://127.0.0.1:{port}"))
            };
            command.envs((1..).zip(route_ports).map(route)).envs([
                ("NATS_NAME", format!("nats-{index}")),
                ("NATS_LISTEN", format!("127.0.0.1:{}", client_ports[index])),
                ("NATS_ROUTE_LISTEN", format!("127.0.0.1:{}", route_ports[index])),
                ("NATS_DIR", quoted(&format!("nats-{index}"))),
                ("NATS_PASSWORD", PASSWORD.into()),
                ("NATS_ADMIN_PASSWORD", ADMIN_PASSWORD.into()),
                ("NATS_CERT", quoted("cert.pem")),
                ("NATS_KEY", quoted("key.pem")),
                ("NATS_CA", quoted("cert.pem")),
            ]);
            rig.servers.push(Process { command, child: None });
            rig.servers[index].start();
        }
        eventually("NATS listens", || {
            client_ports
                .iter()
                .all(|port| std::net::TcpStream::connect(("127.0.0.1", *port)).is_ok())
        });
        rig
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn log(&self, name: &str) -> fs::File {
        fs::File::options()
            .create(true)
            .append(true)
            .open(self.path(&format!("{name}.log")))
            .unwrap()
    }

    pub fn login(&self) -> ConnectOptions {
        ConnectOptions::with_user_and_password("sessiondb".into(), PASSWORD.into())
            .add_root_certificates(self.path("cert.pem"))
    }

    pub async fn jetstream(&self) -> async_nats::jetstream::Context {
        async_nats::jetstream::new(
            self.login().connect(Vec::from_iter(self.urls.split(','))).await.unwrap(),
        )
    }

    /// Starts the node in the directory `node-INDEX`, and waits until it listens.
    pub fn node(&self, index: usize, arguments: &[&str]) -> Process {
        let name = format!("node-{index}");
        let mut command = Command::new(env!("CARGO_BIN_EXE_sessiondb"));
        command
            .arg("serve")
            .arg(self.path(&name))
            .args(arguments)
            .arg("--nats-ca")
            .arg(self.path("cert.pem"));
        command.args([
            "--nats",
            &self.urls,
            "--nats-user",
            "sessiondb",
            "--listen",
            &format!("127.0.0.1:{}", self.node_ports[index]),
        ]);
        command.envs([("SESSIONDB_TOKEN", TOKEN), ("SESSIONDB_NATS_PASSWORD", PASSWORD)]);
        command.stdout(Stdio::piped()).stderr(self.log(&name));
        let mut node = Process { command, child: None };
        node.start();
        let output = node.child.as_mut().and_then(|child| child.stdout.as_mut()).unwrap();
        BufReader::new(output).lines().next().expect("the node starts").unwrap();
        node
    }

    pub fn url(&self, node: usize) -> String {
        format!("http://127.0.0.1:{}", self.node_ports[node % 3])
    }

    /// A client of all the nodes, which begins with one of them.
    pub fn client(&self, first: usize) -> Store {
        Connect::new()
            .token(TOKEN)
            .open([0, 1, 2].map(|step| self.url(first + step)).join(","))
            .unwrap()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        // The test has failed, so show what the nodes logged.
        for index in 0..3 {
            let name = format!("node-{index}.log");
            eprintln!("{name}:\n{}", fs::read_to_string(self.path(&name)).unwrap_or_default());
        }
    }
}
