//! The HTTP/2 client.

use std::net::SocketAddr;
use std::process::Command;

use anyhow::{Context, Result, ensure};

const CONNECTIONS: u64 = 16;

/// Makes at least `count` requests, 16 at a time on each connection, and returns how many.
pub fn request(address: SocketAddr, count: u64) -> Result<u64> {
    let count = count.max(CONNECTIONS);
    let output = Command::new("h2load")
        .args([format!("-n{count}"), format!("-c{CONNECTIONS}"), "-m16".into(), "-N10s".into()])
        .arg(format!("http://{address}/"))
        .output()
        .context("could not run h2load")?;
    let report = String::from_utf8_lossy(&output.stdout);
    ensure!(report.contains(&format!(" {count} 2xx")), "h2load reported: {report}");
    Ok(count)
}
