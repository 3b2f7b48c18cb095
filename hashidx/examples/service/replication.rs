//! Carries the primary's log to a standby over TCP.
//!
//! The standby sends its position as 8 bytes, first and then now and then. The primary answers with
//! its log from the first position on, and keeps the log from the latest.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use hashidx::wal::{Lsn, Standby, Store};

/// The name under which the primary keeps log for the standby.
pub const STANDBY: &str = "standby";

const REPORT_EVERY: Duration = Duration::from_secs(1);
/// Both ends send at least once a second, so a longer silence means that the other is gone.
const SILENCE_MAX: Option<Duration> = Some(Duration::from_secs(30));

/// Serves one standby, until the store closes or the connection breaks.
pub fn serve(primary: &Store, socket: &TcpStream) -> Result<()> {
    socket.set_read_timeout(SILENCE_MAX)?;
    let mut log = primary.ship(read_position(socket)?)?.follow();
    thread::scope(|scope| {
        scope.spawn(|| {
            while let Ok(position) = read_position(socket) {
                if let Err(error) = primary.keep_log(STANDBY, position) {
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

/// Follows the primary until that closes. After an error, connect again and call this again.
pub fn follow(standby: &Standby, socket: TcpStream) -> Result<()> {
    socket.set_read_timeout(SILENCE_MAX)?;
    let report =
        || -> Result<()> { Ok((&socket).write_all(&standby.position()?.get().to_le_bytes())?) };
    report()?;
    thread::scope(|scope| {
        let (_applying, ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            while ended.recv_timeout(REPORT_EVERY) == Err(RecvTimeoutError::Timeout) {
                // `apply` reports a broken connection.
                _ = report();
            }
        });
        Ok(standby.apply(&socket).map(drop)?)
    })
}

fn read_position(mut socket: &TcpStream) -> io::Result<Lsn> {
    let mut bytes = [0; 8];
    socket.read_exact(&mut bytes)?;
    Ok(Lsn::new(u64::from_le_bytes(bytes)))
}
