//! The parallel walk.
//!
//! A worker reads a directory one small batch at a time and goes depth first. It passes a batch or a subdirectory to
//! the others only while their short queue has room, so neither width nor depth makes the work pile up.

use std::{
    collections::VecDeque,
    os::fd::OwnedFd,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread,
};

use rustix::{
    fs::{self, SeekFrom},
    io::{self, Errno},
};

use crate::{
    batch::Batch,
    entry::open_directory,
    outcome::{Step, Why},
    visit::{Context, Counts, Subdirectory, Visitor},
};

const WORKERS: u8 = 16;
/// A worker keeps this many of the directories above it open. The others are opened again through `..`.
const OPEN_LEVELS: usize = 8;
/// Each level takes memory, which the node agent shares among all tenants. Real trees are far less deep.
const DEEPEST_ON_NODE: usize = 256;

/// A directory that a worker is in.
struct Level {
    directory: Option<Arc<OwnedFd>>,
    inode: u64,
    inside_private: Option<u32>,
    names: Batch,
    /// Where reading goes on, or `None` if nothing more is to be read.
    position: Option<u64>,
}

impl Level {
    fn new(Subdirectory { directory, inode, inside_private }: Subdirectory) -> Self {
        Self { directory: Some(Arc::new(directory)), inode, inside_private, names: Batch::default(), position: Some(0) }
    }
}

struct Shared {
    /// The waiting levels, and the number of busy workers.
    queue: Mutex<(VecDeque<Level>, usize)>,
    changed: Condvar,
    room: usize,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, (VecDeque<Level>, usize)> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the level back if the queue is full.
    fn offer(&self, level: Level) -> Option<Level> {
        let mut queue = self.lock();
        if queue.0.len() >= self.room {
            return Some(level);
        }
        queue.0.push_back(level);
        self.changed.notify_one();
        None
    }

    fn work(&self, descend: impl Fn(Level)) {
        let mut queue = self.lock();
        loop {
            if let Some(level) = queue.0.pop_front() {
                queue.1 += 1;
                drop(queue);
                descend(level);
                queue = self.lock();
                queue.1 -= 1;
            } else if queue.1 == 0 {
                return self.changed.notify_all();
            } else {
                queue = self.changed.wait(queue).unwrap_or_else(PoisonError::into_inner);
            }
        }
    }
}

/// Visits everything below a directory.
pub fn run(visitor: &Visitor, pinned: &OwnedFd, inside_private: Option<u32>) {
    let (directory, top) = match open_directory(pinned, c".") {
        Ok(opened) => opened,
        Err(errno) => return visitor.context.fail(pinned, c".", Step::Read, errno),
    };
    let workers = visitor.context.job.workers.unwrap_or(WORKERS).into();
    let first = Level::new(Subdirectory { directory, inode: top.inode, inside_private });
    let shared = Shared { queue: Mutex::new((VecDeque::from([first]), 0)), changed: Condvar::new(), room: workers };
    let work = || shared.work(|level| descend(visitor, level, &shared));
    thread::scope(|scope| {
        // Under a limit on processes, the walk goes on with the threads that it got.
        for _ in 1..workers {
            let _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
}

fn descend(visitor: &Visitor, start: Level, shared: &Shared) {
    let context = visitor.context;
    let (mut levels, mut counts) = (vec![start], Counts::default());
    while let Some(level) = levels.last_mut().filter(|_| !context.progress.is_hopeless()) {
        let Some(directory) = level.directory.clone() else { break };
        if let Some(name) = level.names.pop() {
            let below = visitor.visit(&directory, name, level.inside_private, &mut counts);
            if let Some(below) = below.and_then(|below| shared.offer(Level::new(below))) {
                if context.job.on_node.is_some() && levels.len() >= DEEPEST_ON_NODE {
                    context.leave(&directory, c".", Why::TooDeep);
                    continue;
                }
                levels.push(below);
                if let Some(far) = levels.iter_mut().rev().nth(OPEN_LEVELS) {
                    far.directory = None;
                }
            }
        } else if level.position.take().is_some() {
            context.flush(&mut counts);
            match Batch::read(&directory, |name, _| !context.job.excludes(name)) {
                Ok(read) => (level.names, level.position) = read,
                Err(errno) => context.fail(&directory, c".", Step::Read, errno),
            }
            // A short batch is the directory's last, and not worth another thread's waking.
            if level.names.len() >= 8 {
                let names = std::mem::take(&mut level.names);
                let batch = Level { directory: Some(directory), names, position: None, ..*level };
                level.names = shared.offer(batch).map(|batch| batch.names).unwrap_or_default();
            }
        } else {
            levels.pop();
            if let Some(above) = levels.last_mut().filter(|above| above.directory.is_none())
                && let Err(errno) = reopen(context, &directory, above)
            {
                context.fail(&directory, c"..", Step::Return, errno);
            }
        }
    }
    context.flush(&mut counts);
}

/// If the directory below was moved meanwhile, `..` is some other directory, perhaps outside the volume.
fn reopen(context: &Context, below: &OwnedFd, level: &mut Level) -> io::Result<()> {
    let (directory, entry) =
        open_directory(below, c"..").map_err(|errno| if errno == Errno::NOENT { Errno::STALE } else { errno })?;
    if (entry.device, entry.inode) != (context.device, level.inode) {
        return Err(Errno::STALE);
    }
    if let Some(position) = level.position {
        fs::seek(&directory, SeekFrom::Start(position))?;
    }
    level.directory = Some(Arc::new(directory));
    Ok(())
}
