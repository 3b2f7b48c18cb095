//! A buffer pool beside `pagecache`.

use std::path::Path;

use anyhow::Result;
use dbparts_bench::harness::Plan;
use dbparts_bench::suites::pagecache::{OtherPool, declare_with};
use page_db::{BufferPool, PageFileOptions, PageId, PageSize};

pub fn declare(plan: &mut Plan) {
    plan.peer("page-db", crate::versions::version("page-db"), "8 KiB pages, direct I/O off");
    declare_with(plan, &|case, workload| {
        case.arm("peer:page-db", workload.arm::<PageDb>());
    });
}

struct PageDb(BufferPool);

impl OtherPool for PageDb {
    fn create(path: &Path, pages: u32, frames: u32) -> Result<Self> {
        let options = PageFileOptions::new().page_size(PageSize::new(8192)?).direct_io(false);
        let file = options.create(true).open(path)?;
        let mut page = file.allocate_page();
        for number in 0..pages {
            page.payload_mut()[..4].copy_from_slice(&number.to_le_bytes());
            file.write_page(PageId::new(number.into()), &mut page)?;
        }
        Ok(Self(BufferPool::new(file, frames as usize)))
    }

    #[inline]
    fn first_word(&self, page: u32) -> Result<u32> {
        let pinned = self.0.fetch(PageId::new(page.into()))?;
        Ok(u32::from_le_bytes(pinned.read().payload().as_chunks().0[0]))
    }
}
