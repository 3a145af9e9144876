//! The parallel walk.
//!
//! A worker reads a directory one small batch at a time and goes depth first. It passes a batch or a subdirectory to
//! the others only while their short queue has room, so neither width nor depth makes the work pile up.

use std::{
    collections::VecDeque,
    os::fd::OwnedFd,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    thread::{self, Scope},
    time::{Duration, Instant},
};

use rustix::{
    fs::{self, SeekFrom},
    io::{self, Errno},
    time::{ClockId, clock_gettime},
};

use crate::{
    batch::{self, Batch},
    entry::open_directory,
    outcome::{Step, Why},
    visit::{Inside, Subdirectory, Visitor},
};

const MOST_WORKERS: u8 = 16;
/// A worker keeps this many of the directories above it open. The others are opened again through `..`.
const OPEN_LEVELS: usize = 8;
/// Each level takes memory, which the node agent shares among all tenants. Real trees are far less deep.
const DEEPEST_ON_NODE: usize = 256;

/// A directory that a worker is in.
struct Level {
    /// `None` while it is closed: see `OPEN_LEVELS`.
    directory: Option<Arc<OwnedFd>>,
    inode: u64,
    inside: Inside,
    names: Batch,
    /// Where reading goes on, or `None` if nothing more is to be read.
    position: Option<u64>,
}

impl Level {
    fn new(Subdirectory { directory, inode, inside }: Subdirectory) -> Self {
        Self { directory: Some(Arc::new(directory)), inode, inside, names: Batch::default(), position: Some(0) }
    }
}

struct Walk<'a> {
    visitor: &'a Visitor<'a>,
    queue: Mutex<Queue>,
    changed: Condvar,
    cores: usize,
    most_workers: usize,
}

struct Queue {
    waiting: VecDeque<Level>,
    workers: usize,
    busy_workers: usize,
}

/// Visits everything below a directory.
pub fn run(visitor: &Visitor, pinned: &OwnedFd, inside: Inside) {
    let (directory, top) = match open_directory(pinned, c".") {
        Ok(opened) => opened,
        Err(errno) => return visitor.context.fail(pinned, c".", Step::Read, errno),
    };
    let waiting = VecDeque::from([Level::new(Subdirectory { directory, inode: top.inode, inside })]);
    let walk = Walk {
        visitor,
        queue: Mutex::new(Queue { waiting, workers: 1, busy_workers: 0 }),
        changed: Condvar::new(),
        cores: thread::available_parallelism().map_or(1, usize::from),
        most_workers: visitor.context.job.workers.unwrap_or(MOST_WORKERS).into(),
    };
    thread::scope(|scope| walk.work(scope));
}

impl Walk<'_> {
    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes levels from the queue until that is empty and nobody is left to fill it.
    fn work<'s>(&'s self, scope: &'s Scope<'s, '_>) {
        let mut queue = self.lock();
        loop {
            if let Some(level) = queue.waiting.pop_front() {
                queue.busy_workers += 1;
                drop(queue);
                self.descend(level, scope);
                queue = self.lock();
                queue.busy_workers -= 1;
            } else if queue.busy_workers == 0 {
                return self.changed.notify_all();
            } else {
                queue = self.changed.wait(queue).unwrap_or_else(PoisonError::into_inner);
            }
        }
    }

    /// Passes a level to the other workers, or gives it back if the queue is full.
    ///
    /// It also starts another worker if that can help. More workers than cores only get in each other's way, unless
    /// they spend their time waiting for a server.
    fn offer<'s>(&'s self, level: Level, scope: &'s Scope<'s, '_>, stopwatch: &Stopwatch) -> Option<Level> {
        let mut queue = self.lock();
        let is_short_of_workers = queue.busy_workers + queue.waiting.len() >= queue.workers;
        let could_help = || queue.workers < self.cores || stopwatch.shows_mostly_waiting();
        if is_short_of_workers && queue.workers < self.most_workers && could_help() {
            queue.workers += 1;
            // Under a limit on processes, the walk goes on with the threads that it got.
            let _ = thread::Builder::new().spawn_scoped(scope, || self.work(scope));
        }
        if queue.waiting.len() >= self.most_workers {
            return Some(level);
        }
        queue.waiting.push_back(level);
        self.changed.notify_one();
        None
    }

    /// Visits all of `start`, but for what the other workers take over.
    fn descend<'s>(&'s self, start: Level, scope: &'s Scope<'s, '_>) {
        let (context, stopwatch) = (self.visitor.context, Stopwatch::start());
        // Adding each entry to the shared count would pass its cache line from core to core.
        let (mut levels, mut checked) = (vec![start], 0);
        while let Some(level) = levels.last_mut().filter(|_| !context.progress.is_hopeless()) {
            let Some(directory) = level.directory.clone() else { break };
            if let Some((_, name)) = level.names.pop() {
                // The next entry. If it is a directory that nobody else takes, go down into it.
                let below = self.visitor.visit(&directory, &name, level.inside, &mut checked);
                let Some(below) = below.and_then(|below| self.offer(Level::new(below), scope, &stopwatch)) else {
                    continue;
                };
                if context.job.on_node.is_some() && levels.len() >= DEEPEST_ON_NODE {
                    context.leave(&directory, c".", Why::TooDeep);
                    continue;
                }
                levels.push(below);
                if let Some(far) = levels.iter_mut().rev().nth(OPEN_LEVELS) {
                    far.directory = None;
                }
            } else if level.position.take().is_some() {
                // The next batch. A short one is the directory's last, and not worth another thread's waking.
                context.progress.count_checked(std::mem::take(&mut checked));
                match batch::read(&directory, |name| !context.job.excludes(name)) {
                    Ok(read) => (level.names, level.position) = read,
                    Err(errno) => context.fail(&directory, c".", Step::Read, errno),
                }
                if level.names.len() >= 8 {
                    let names = std::mem::take(&mut level.names);
                    let batch = Level { directory: Some(directory), names, position: None, ..*level };
                    level.names = self.offer(batch, scope, &stopwatch).map(|batch| batch.names).unwrap_or_default();
                }
            } else {
                // This directory is done: back up.
                levels.pop();
                if let Some(above) = levels.last_mut().filter(|above| above.directory.is_none())
                    && let Err(errno) = reopen(above, &directory, context.device)
                {
                    context.fail(&directory, c"..", Step::Read, errno);
                }
            }
        }
        context.progress.count_checked(checked);
    }
}

/// Opens `level` again from the directory below it. If that was moved meanwhile, `..` is some other directory, perhaps
/// outside the volume.
fn reopen(level: &mut Level, below: &OwnedFd, device: (u32, u32)) -> io::Result<()> {
    let (directory, entry) =
        open_directory(below, c"..").map_err(|errno| if errno == Errno::NOENT { Errno::STALE } else { errno })?;
    if (entry.device, entry.inode) != (device, level.inode) {
        return Err(Errno::STALE);
    }
    if let Some(position) = level.position {
        fs::seek(&directory, SeekFrom::Start(position))?;
    }
    level.directory = Some(Arc::new(directory));
    Ok(())
}

/// The time and this thread's CPU time, when it began.
struct Stopwatch(Instant, Duration);

impl Stopwatch {
    fn start() -> Self {
        Self(Instant::now(), cpu_time())
    }

    /// Whether the thread has worked for less than a quarter of the time since. A short time says nothing.
    fn shows_mostly_waiting(&self) -> bool {
        let elapsed = self.0.elapsed();
        elapsed > Duration::from_millis(20) && cpu_time().saturating_sub(self.1) < elapsed / 4
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
