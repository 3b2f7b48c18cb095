//! The service's data: accounts by id, and a secondary index by mail address.

use hashidx::wal::Store;
use hashidx::{Serde, TypedIndex};
use serde::{Deserialize, Serialize};

pub type AccountId = u64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub mail: String,
    pub cents: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} has an account already")]
    MailTaken(String),
    #[error("there is no account {0}")]
    NoAccount(AccountId),
    #[error("account {0} cannot pay that much")]
    TooPoor(AccountId),
    #[error(transparent)]
    Index(#[from] hashidx::Error),
}

/// Clones share the indexes, so each thread or task takes one.
#[derive(Clone)]
pub struct Accounts {
    by_id: TypedIndex<AccountId, Serde<Account>>,
    by_mail: TypedIndex<String, AccountId>,
}

impl Accounts {
    pub fn open(store: &Store) -> Result<Self, Error> {
        Ok(Self {
            by_id: TypedIndex::open_in(store, "accounts")?,
            by_mail: TypedIndex::open_in(store, "accounts-by-mail")?,
        })
    }

    pub fn get(&self, id: AccountId) -> Result<Account, Error> {
        self.by_id.get(id)?.ok_or(Error::NoAccount(id))
    }

    pub fn register(&self, id: AccountId, account: &Account) -> Result<(), Error> {
        self.by_id.try_transact(|by_id| {
            let by_mail = by_id.on(&self.by_mail)?;
            if by_mail.contains(&account.mail)? {
                return Err(Error::MailTaken(account.mail.clone()));
            }
            by_mail.insert(&account.mail, id)?;
            Ok(by_id.insert_unique(id, account)?)
        })
    }

    pub fn find(&self, mail: &str) -> Result<Option<Account>, Error> {
        Ok(self.by_mail.transact(|by_mail| match by_mail.get(mail)? {
            Some(id) => by_mail.on(&self.by_id)?.get(id),
            None => Ok(None),
        })?)
    }

    pub fn pay(&self, from: AccountId, to: AccountId, cents: u64) -> Result<(), Error> {
        self.by_id.try_transact(|by_id| {
            let mut payer = by_id.get(from)?.ok_or(Error::NoAccount(from))?;
            payer.cents = payer.cents.checked_sub(cents).ok_or(Error::TooPoor(from))?;
            by_id.put(from, &payer)?;

            let mut payee = by_id.get(to)?.ok_or(Error::NoAccount(to))?;
            payee.cents += cents;
            Ok(by_id.put(to, &payee)?)
        })
    }

    pub fn total_cents(&self) -> Result<u64, Error> {
        self.by_id.scan().map(|entry| Ok(entry?.1.cents)).sum()
    }
}
