//! Carries the primary's log to a standby over TCP.
//!
//! The standby sends its position as 8 bytes, first and then every second. The primary answers with a
//! line, which is empty unless it gives the reason for a refusal, and then with its log.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use hashidx::wal::{Lsn, Standby, Store};

const REPORT_EVERY: Duration = Duration::from_secs(1);
/// Both ends send at least once a second, so a longer silence means that the other is gone.
const SILENCE_MAX: Option<Duration> = Some(Duration::from_secs(30));

/// Serves the standby for which the log is kept under `name`, until either end stops.
pub fn serve(primary: &Store, name: &str, socket: &TcpStream) -> Result<()> {
    socket.set_read_timeout(SILENCE_MAX)?;
    let shipped = primary.ship(read_position(socket)?);
    let refusal = shipped.as_ref().err().map(ToString::to_string).unwrap_or_default();
    writeln!(&mut { socket }, "{refusal}")?;
    let mut log = shipped?.follow();
    thread::scope(|scope| {
        scope.spawn(|| {
            while let Ok(position) = read_position(socket) {
                if let Err(error) = primary.keep_log(name, position) {
                    eprintln!("cannot release log up to {position}: {error}");
                }
            }
            socket.shutdown(Shutdown::Both)
        });
        let sent = io::copy(&mut log, &mut { socket });
        _ = socket.shutdown(Shutdown::Write);
        Ok(sent.map(drop)?)
    })
}

/// Follows the primary until that closes. If the connection breaks, call this with a new one.
pub fn follow(standby: &Standby, socket: TcpStream) -> Result<()> {
    socket.set_read_timeout(SILENCE_MAX)?;
    let report =
        || -> Result<()> { Ok((&socket).write_all(&standby.position()?.get().to_le_bytes())?) };
    report()?;
    let (mut log, mut refusal) = (BufReader::new(&socket), String::new());
    log.read_line(&mut refusal)?;
    ensure!(refusal.trim().is_empty(), "the primary refuses: {refusal}");
    thread::scope(|scope| {
        let (_applying, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            while ended.recv_timeout(REPORT_EVERY) == Err(RecvTimeoutError::Timeout) {
                // `apply` reports a broken connection.
                _ = report();
            }
        });
        Ok(standby.apply(log).map(drop)?)
    })
}

fn read_position(mut socket: &TcpStream) -> io::Result<Lsn> {
    let mut bytes = [0; 8];
    socket.read_exact(&mut bytes)?;
    Ok(Lsn::new(u64::from_le_bytes(bytes)))
}
