//! `skillgate bridge`.

use std::net::SocketAddr;

use clap::Args;

#[cfg(feature = "bridge")]
pub use self::built::run;

pub const EXAMPLES: &str = "\
Examples:
  CEO_MCP_TRANSPORT=http skillgate bridge --root /srv/catalog

It needs a build with the cargo feature `bridge`.";

#[derive(Args)]
pub struct BridgeArgs {
    /// The IP address and port to listen on
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:9000")]
    listen: SocketAddr,
    /// Allow an address other than loopback, although the bridge has no TLS of its own
    #[arg(long)]
    allow_public: bool,
}

/// What `bridge` and `connect` do in a build without them.
#[cfg(not(feature = "bridge"))]
pub fn run<A>(_: &A, _: &super::Context) -> super::Outcome {
    Err(super::Error::usage(
        "this build has no network code; in the source folder, run \
         `cargo install --locked --path . --features bridge`",
    ))
}

#[cfg(feature = "bridge")]
mod built {
    use std::net::TcpListener;
    use std::process::Command;

    use super::BridgeArgs;
    use crate::bridge::front::{self, Reach, Setup, SharedSecret};
    use crate::cli::{Context, Error, Outcome, sign};
    use crate::gates::Trust;
    use crate::gates::key::{self, Key};
    use crate::platform::clock::Moment;
    use crate::platform::env;
    use crate::service::{Service, Standing};
    use crate::settings::Project;

    pub fn run(arguments: &BridgeArgs, context: &Context) -> Outcome {
        let (address, now) = (arguments.listen, Moment::now());
        let project = context.project()?;
        let mut service = Service::new(project.clone(), context.setup(Trust::Nobody, "http"), now);
        if let Standing::Off(reason) = service.standing(now) {
            tracing::warn!("not serving: {reason}");
            return Ok(());
        }
        if !matches!(context.environment.text(env::BRIDGE_TRANSPORT), Some("http" | "tcp")) {
            return Err(Error::usage("the bridge opens a port, so set CEO_MCP_TRANSPORT=http"));
        }
        let reach = if address.ip().is_loopback() { Reach::Loopback } else { Reach::Public };
        if reach == Reach::Public && !arguments.allow_public {
            return Err(Error::usage(format!(
                "{address} isn't loopback; put a TLS proxy in front, or pass --allow-public"
            )));
        }
        let setup = Setup {
            service,
            reach,
            shared_secret: shared_secret(&project, context)?,
            child: child(&project)?,
            listener: TcpListener::bind(address)
                .map_err(|error| Error::failed(format!("can't listen on {address}: {error}")))?,
            patience: front::PATIENCE,
        };
        Ok(crate::bridge::block_on(async { front::serve(setup, front::stop_signal()?).await })?)
    }

    fn shared_secret(project: &Project, context: &Context) -> Result<Option<SharedSecret>, Error> {
        let Some(secret) = context.environment.get(env::KERNEL_SECRET) else { return Ok(None) };
        if secret.len() < key::MIN_BYTES {
            let (name, least) = (env::KERNEL_SECRET.name(), key::MIN_BYTES);
            return Err(Error::usage(format!("{name} needs at least {least} bytes")));
        }
        let signer = sign::signer(project, None).inspect_err(|_| {
            let name = env::KERNEL_SECRET.name();
            context.console.warn(format!("with {name} set, every signer acts as --client"));
        })?;
        let client_id = signer.client_id().to_owned();
        Ok(Some(SharedSecret { key: Key::new(secret.as_encoded_bytes(), 0), client_id }))
    }

    /// This program as a stdio server, in the same places.
    fn child(project: &Project) -> Result<Command, Error> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["serve", "--remote"]).env_remove(env::KERNEL_SECRET.name());
        command.arg("--root").arg(project.require_root()?);
        command.arg("--state-dir").arg(&project.state_dir);
        if let Some(config) = &project.config {
            command.arg("--config").arg(config);
        }
        for folder in &project.skills {
            command.arg("--skills").arg(folder);
        }
        Ok(command)
    }
}
