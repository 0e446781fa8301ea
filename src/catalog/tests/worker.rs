//! When a request waits for the worker, and when it needn't.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::fixture::{Fixture, has_events};
use crate::catalog::{Catalog, Freshness, Worker};
use crate::error::{CallError, ErrorKind};
use crate::platform::clock::{Clock, Moment};
use crate::platform::poll::Poller;

struct Server {
    worker: Worker,
    catalog: Catalog,
}

impl Server {
    fn new(fixture: &Fixture, clock: Clock) -> Self {
        let worker = Worker::new(&fixture.project, &fixture.settings(), Poller::default(), clock);
        Self { worker, catalog: fixture.catalog() }
    }

    /// Asks until the answer is yes, and tells whether the first was no.
    fn waits(
        &mut self,
        mut ask: impl FnMut(&mut Worker) -> Result<bool, CallError>,
    ) -> Result<bool, ErrorKind> {
        for attempt in 0..60_000 {
            if ask(&mut self.worker).map_err(|error| error.kind)? {
                return Ok(attempt > 0);
            }
            std::thread::sleep(Duration::from_millis(1));
            self.worker.hand_over(&mut self.catalog);
        }
        panic!("the request never got its answer");
    }

    fn waits_for_scan(&mut self, wanted: Freshness, received: Moment) -> Result<bool, ErrorKind> {
        self.waits(|worker| worker.has_scanned(wanted, received))
    }

    fn count_skills(&self) -> usize {
        self.catalog.snapshot.skills.get().unwrap().all().len()
    }
}

/// The monotonic time is always 1 s.
fn still_clock() -> Moment {
    Moment { monotonic: Duration::from_secs(1), ..Moment::now() }
}

#[test]
fn a_request_for_skills_waits_only_after_an_event_or_for_a_poll() {
    let fixture = Fixture::with_skills(2);
    let mut server = Server::new(&fixture, still_clock);
    assert_eq!(server.waits_for_scan(Freshness::Skills, still_clock()), Ok(true));
    let soon = still_clock() + Duration::from_millis(100);
    assert_eq!(server.waits_for_scan(Freshness::Skills, soon), Ok(false));

    fixture.write("skills/new/SKILL.md", "New.");
    assert_eq!(server.worker.has_scanned(Freshness::Skills, soon).ok(), Some(!has_events()));

    for (wanted, pause) in
        [(Freshness::Skills, 800), (Freshness::Agents, 1), (Freshness::Everything, 1)]
    {
        let mut server = Server::new(&fixture, still_clock);
        server.waits_for_scan(wanted, still_clock()).unwrap();
        let later = still_clock() + Duration::from_millis(pause);
        assert_eq!(server.worker.has_scanned(wanted, later).ok(), Some(false));
    }
}

#[test]
fn a_request_is_answered_while_the_files_keep_changing() {
    let fixture = Fixture::with_skills(100);
    let (mut server, received, mut edits) = (Server::new(&fixture, Moment::now), Moment::now(), 0);
    let waited = server.waits(|worker| {
        edits += 1;
        fixture.write("skills/s0/SKILL.md", &format!("Edit {edits}"));
        // Another caller keeps asking for something newer.
        worker.has_scanned(Freshness::Everything, Moment::now())?;
        worker.has_scanned(Freshness::Everything, received)
    });
    assert_eq!((waited, server.count_skills()), (Ok(true), 100));
}

#[test]
fn a_skill_with_supporting_files_is_opened_by_the_worker_once() {
    let fixture = Fixture::with_skills(2);
    fixture.write("skills/s0/notes.txt", "Notes.");
    let mut server = Server::new(&fixture, Moment::now);
    server.waits_for_scan(Freshness::Skills, Moment::now()).unwrap();
    let skills = server.catalog.view().skills();
    let waits =
        [0, 0, 1].map(|it| server.waits(|worker| worker.has_opened(&skills, [&skills.all()[it]])));
    assert_eq!(waits, [Ok(true), Ok(false), Ok(false)]);
}

#[test]
fn a_panic_fails_the_requests_that_wait_and_the_next_one_scans_again() {
    static IS_BROKEN: AtomicBool = AtomicBool::new(true);
    // A scan is the first to read the clock.
    let clock = || {
        assert!(!IS_BROKEN.swap(false, Ordering::Relaxed), "on purpose");
        Moment::now()
    };
    let fixture = Fixture::with_skills(2);
    let (mut server, received) = (Server::new(&fixture, clock), Moment::now());
    assert_eq!(server.waits_for_scan(Freshness::Skills, received), Err(ErrorKind::Internal));
    assert_eq!(server.waits_for_scan(Freshness::Agents, received), Err(ErrorKind::Internal));
    let next = Moment::now() + Duration::from_millis(1);
    assert_eq!(server.waits_for_scan(Freshness::Skills, next), Ok(true));
    assert_eq!(server.count_skills(), 2);
}
