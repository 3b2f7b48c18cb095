//! The account service that the guide builds, step by step, in a temporary directory.
//!
//! `cargo run -p dbparts-hashidx --features serde --example service`

mod accounts;
mod replication;

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use hashidx::wal::Store;
use tokio::task::JoinSet;

use crate::accounts::{Account, Accounts, Error};

const CACHE_BYTES: usize = 64 << 20;

#[tokio::main]
async fn main() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let store = hashidx::store_options(CACHE_BYTES).open(dir.path().join("primary"))?;
    let accounts = Accounts::open(&store)?;

    open_accounts(&accounts)?;
    pay_from_tasks(&accounts).await?;
    ensure!((accounts.get(1)?.cents, accounts.total_cents()?) == (900, 1_000));
    println!("after 100 payments: {:?}", accounts.get(1)?);

    back_up(&store, &dir.path().join("backup"))?;
    fail_over(store, &dir.path().join("standby"))
}

fn open_accounts(accounts: &Accounts) -> Result<()> {
    let ada = Account { mail: "ada@example.com".into(), cents: 1_000 };
    accounts.register(1, &ada)?;
    accounts.register(2, &Account { mail: "alan@example.com".into(), cents: 0 })?;

    ensure!(matches!(accounts.register(3, &ada), Err(Error::MailTaken(_))));
    ensure!(matches!(accounts.pay(1, 3, 500), Err(Error::NoAccount(3))));
    ensure!(accounts.find("ada@example.com")? == Some(ada), "a refused payment left a trace");
    Ok(())
}

async fn pay_from_tasks(accounts: &Accounts) -> Result<()> {
    let mut payments = JoinSet::new();
    for _ in 0..100 {
        let accounts = accounts.clone();
        payments.spawn_blocking(move || accounts.pay(1, 2, 1));
    }
    while let Some(paid) = payments.join_next().await {
        paid??;
    }
    Ok(())
}

fn back_up(store: &Store, dir: &Path) -> Result<()> {
    store.backup(dir)?;

    let copy = hashidx::store_options(CACHE_BYTES).read_only(true).open(dir)?;
    ensure!(Accounts::open(&copy)?.total_cents()? == 1_000);
    println!("the backup has all the money");
    Ok(())
}

fn fail_over(primary: Store, dir: &Path) -> Result<()> {
    primary.keep_log("standby-1", primary.position())?;
    primary.backup(dir)?;
    let standby = hashidx::store_options(CACHE_BYTES).open_standby(dir)?;
    let replica = Accounts::open(standby.store())?;

    let listener = TcpListener::bind("127.0.0.1:0")?;
    let socket = TcpStream::connect(listener.local_addr()?)?;
    let (store, follower) = (primary.clone(), standby.clone());
    let serving =
        thread::spawn(move || replication::serve(&store, "standby-1", &listener.accept()?.0));
    let following = thread::spawn(move || replication::follow(&follower, socket));

    Accounts::open(&primary)?.pay(1, 2, 400)?;
    ensure!(standby.wait_applied(primary.position(), Duration::from_secs(60)));
    ensure!(replica.get(2)?.cents == 500);

    primary.close()?;
    serving.join().expect("the primary's thread panicked")?;
    following.join().expect("the standby's thread panicked")?;

    let promoted = standby.promote()?;
    replica.pay(2, 1, 500)?;
    println!("on the promoted standby: {:?}", replica.get(1)?);
    Ok(promoted.close()?)
}

#[test]
fn every_step_of_the_guide_runs() -> Result<()> {
    main()
}
