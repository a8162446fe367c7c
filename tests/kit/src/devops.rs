//! Azure DevOps, with one repository behind git's smart protocol. Only its proxy leads to it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::*;

const REPOSITORY: &str = "/mock/project/_git/modules/";

pub struct DevOps {
    server: Server,
    proxy: Proxy,
}

built_on!(DevOps, server: Server);

impl DevOps {
    pub const RESOURCE: &str = "499b84ac-1321-427f-aa17-267ca6975798";
    pub const URL: &str = "https://dev.azure.com/mock/project/_git/modules";

    pub fn serving(folder: PathBuf) -> Self {
        let names = ["dev.azure.com", "mock.visualstudio.com"]
            .map(String::from)
            .into();
        let server = Server::start(
            Listen {
                names,
                ..Listen::tls()
            },
            move |request, _| match (caller(request), request.path.strip_prefix(REPOSITORY)) {
                (None, _) => Reply::new(401, "").with_header(
                    "www-authenticate",
                    r#"Basic realm="https://dev.azure.com/""#,
                ),
                (_, Some("info/refs")) => {
                    let refs = upload_pack(&folder, &["--advertise-refs"], b"");
                    Reply::new(
                        200,
                        [&b"001e# service=git-upload-pack\n0000"[..], &refs].concat(),
                    )
                    .with_header(
                        "content-type",
                        "application/x-git-upload-pack-advertisement",
                    )
                }
                (_, Some("git-upload-pack")) => {
                    Reply::new(200, upload_pack(&folder, &[], &request.body))
                        .with_header("content-type", "application/x-git-upload-pack-result")
                }
                _ => Reply::new(404, ""),
            },
        );
        Self {
            proxy: Proxy::in_front_of(&server),
            server,
        }
    }

    /// The claims of each admitted request since the last call.
    pub fn take_callers(&self) -> Vec<Claims> {
        self.take_requests().iter().filter_map(caller).collect()
    }
}

impl Attach for DevOps {
    fn attach_to(&self, sandbox: &mut Sandbox) {
        let authority = sandbox.trust_mocks().var("SSL_CERT_FILE");
        sandbox
            .set("HTTPS_PROXY", self.proxy.url())
            .set("GIT_SSL_CAINFO", authority);
    }
}

fn caller(request: &Request) -> Option<Claims> {
    let claims = request
        .claims()
        .or_else(|| Claims::parse(&request.basic()?.1))?;
    (claims["aud"] == DevOps::RESOURCE && !claims.expired()).then_some(claims)
}

fn upload_pack(folder: &Path, flags: &[&str], input: &[u8]) -> Vec<u8> {
    let mut git = Command::new("/usr/bin/git");
    git.env_clear()
        .args(["upload-pack", "--stateless-rpc"])
        .args(flags)
        .arg(folder);
    let mut git = git
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    git.stdin.take().unwrap().write_all(input).unwrap();
    git.wait_with_output().unwrap().stdout
}
