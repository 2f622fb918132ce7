//! How a live job describes itself: in snapshots for its callers, and in its record.

use std::sync::atomic::Ordering;
use std::task::Waker;

use jobwarden_core::hint::{ENDED_DAEMONS, Hint};
use jobwarden_core::lifecycle::Cause;
use jobwarden_core::text::inert;
use jobwarden_core::{Cursor, JobInfo, Process, Status};
use jobwarden_process::MOST_DAEMONS;
use jobwarden_process::pool::locked;
use jobwarden_store::Record;
use tokio::sync::oneshot::Sender;

use super::snapshot::{InputState, Pending, Snapshot, SnapshotRequest, Wake};
use super::state::Job;
use super::stop::{add_detail, note_cause};

const SURVIVORS_NAMED: usize = 20;

impl Job {
    pub(super) fn request_snapshot(
        &mut self,
        mut request: SnapshotRequest,
        reply: Sender<Snapshot>,
        waker: &Waker,
    ) {
        if let Some(bookmark) = request.bookmark.take() {
            self.output.add_bookmark(&bookmark);
        }
        if let (Some(reader), Some(up_to)) = (&mut self.output.reader, request.read_up_to) {
            *reader = up_to.max(*reader);
        }
        if !request.skips_catch_up
            && matches!(request.wake, Wake::Now | Wake::Spawned | Wake::Judged)
        {
            self.output.catch_up(waker);
        }
        let watching = self.watching.as_mut().filter(|_| matches!(request.wake, Wake::Judged));
        let ask = watching.map_or(0, |watching| watching.ask());
        self.waiters.retain(|waiter| !waiter.reply.is_closed());
        self.waiters.push(Pending { request, ask, reply });
    }

    pub(super) fn answer_waiters(&mut self) {
        let mut at = 0;
        while let Some(Pending { request, ask, .. }) = self.waiters.get(at) {
            let has_milestone =
                request.past_milestones.is_some_and(|past| self.info.milestones() != past);
            if has_milestone || self.is_due(request, *ask) {
                let Pending { request, reply, .. } = self.waiters.swap_remove(at);
                let _ = reply.send(self.snapshot(request.screen));
            } else {
                at += 1;
            }
        }
    }

    pub(super) fn repaint(&self) -> Option<(Vec<u8>, Cursor)> {
        let end = Cursor::new(self.output.drawn_end());
        self.output.screen.as_ref().map(|screen| (screen.repaint(), end))
    }

    pub(super) fn record(&self) -> Record {
        Record {
            info: self.with_counts(self.with_end(self.info.clone())),
            trace: self.trace.clone(),
            screen: self.output.screen.as_ref().map(|screen| screen.screen()),
        }
    }

    /// Lets callers see how the command ended. Until now they have seen it `running`.
    pub(super) fn show_end(&mut self) {
        self.info = self.with_end(self.info.clone());
    }

    /// The note on the daemons that a kill or a replacement has ended. Other work may have used them.
    fn ended_daemons(&self) -> Option<String> {
        let is_ended = self.life.is_over() && self.run.ender.get().is_some();
        let tree = self.tree.as_ref().filter(|_| is_ended)?;
        let mut daemons = tree.daemons();
        if self.life.processes() > 0 {
            // If the survivors are not known by their pids, any daemon may be among them.
            let survivors = tree.pids();
            daemons.retain(|daemon| !survivors.is_empty() && !survivors.contains(&daemon.pid));
        }
        let name = |daemon: &Process| format!("{} (pid {})", inert(&daemon.command), daemon.pid);
        let mut names: Vec<String> = daemons.iter().take(MOST_DAEMONS - 1).map(name).collect();
        names.extend((daemons.len() > names.len()).then(|| "and more".into()));
        let mut note = format!(
            "{ENDED_DAEMONS}{} had started were ended too: {}. To keep one, start it in a job of its \
             own, with release",
            self.info.id,
            names.join(", ")
        );
        self.run.recipe.secrets.mask(&mut note);
        (!names.is_empty()).then_some(note)
    }

    /// Whoever replaces a job gets the result of the new run, and never looks at this one.
    pub(super) fn tell_successor(&self) {
        if let Some(notes) = self.run.ender.get().and_then(|ender| ender.successors_notes.as_ref())
        {
            locked(notes).extend(self.ended_daemons());
        }
    }

    fn is_due(&self, request: &SnapshotRequest, ask: u64) -> bool {
        match request.wake {
            Wake::Judged => self.watching.as_ref().is_none_or(|it| it.has_answered(ask)),
            _ if self.life.is_done() && !(request.awaits_verdict && self.is_checked()) => true,
            Wake::Now => true,
            Wake::Spawned => self.tree.is_some(),
            Wake::On { past, end } => {
                let written = match request.read_up_to {
                    Some(_) => self.output.end_for_reader(),
                    None => self.output.log.end(),
                };
                (end && self.life.is_announced()) || past.is_some_and(|past| written > past)
            }
        }
    }

    pub(super) fn snapshot(&mut self, with_screen: bool) -> Snapshot {
        // A command that has died is not shown as running while its children sit out their grace.
        if self.output.log.unsaved() == 0 && self.life.is_stopping() {
            self.show_end();
        }
        let screen =
            self.output.screen.as_ref().filter(|screen| with_screen || screen.is_full_screen());
        let tree = self.tree.as_ref().filter(|_| !self.life.is_over());
        let mut info = self.with_counts(self.info.clone());
        // The supervisor may not have heard of an end or of readiness yet.
        info.holds_place = self.run.holds_place.load(Ordering::Relaxed)
            && info.status == Status::Running
            && !info.ready;
        Snapshot {
            info,
            view: self.output.log.view(self.life.is_over()),
            screen: screen.map(|screen| screen.screen()),
            announced: self.life.is_announced(),
            done: self.life.is_done(),
            is_watched: self.is_watched(),
            is_checked: self.is_checked(),
            last_output: self.output.last_at,
            inspector: tree.map(|tree| tree.inspector()),
            input: self.input_state(),
        }
    }

    fn input_state(&self) -> Option<InputState> {
        let stdin =
            self.stdin.as_ref().filter(|it| !it.is_closed() && self.life.end().is_none())?;
        let output = &self.output;
        let is_unanswered = stdin.last_at.is_none_or(|sent| output.last_at > sent);
        Some(InputState {
            prompt: (output.log.end(), stdin.sends),
            last_activity: stdin.last_at.map_or(output.last_at, |sent| sent.max(output.last_at)),
            is_busy: !(stdin.is_idle() && output.is_shown()),
            shows_prompt: match &output.screen {
                Some(screen) => screen.is_full_screen() || (is_unanswered && screen.shows_prompt()),
                None => is_unanswered && output.last_byte.is_some_and(|byte| byte != b'\n'),
            },
        })
    }

    fn with_end(&self, mut info: JobInfo) -> JobInfo {
        let Some(end) = self.life.end().filter(|_| info.status == Status::Running) else {
            return info;
        };
        info.exit = end.exit;
        info.runtime = if self.tree.is_some() { end.at - self.spawn_delay } else { info.runtime };
        info.ended_at = chrono::Duration::from_std(end.at).ok().map(|span| info.started_at + span);
        match (&end.cause, end.exit) {
            (Some(cause), _) => {
                note_cause(&mut info, cause);
                if self.tree.is_none() && self.run.may_queue() && info.status == Status::Killed {
                    info.detail = Some(format!("it never ran: {}", cause.detail()));
                }
                if let (Cause::Kill(_) | Cause::Replace, Some(ender)) =
                    (cause, self.run.ender.get())
                {
                    info.detail.get_or_insert_default().push_str(&ender.remark());
                }
            }
            (None, Some(exit)) => {
                info.status = Status::Exited;
                if let Some(hint) = Hint::of_exit(exit).filter(|_| !self.was_sent_kill) {
                    add_detail(&mut info, hint.text());
                }
            }
            (None, None) => {
                let why = "the host reaped the command, so its exit code is unknown: \
                           a host must not ignore SIGCHLD or wait for any child";
                let why = self.tree.as_ref().and_then(|tree| tree.loss()).unwrap_or(why);
                (info.status, info.detail) = (Status::Failed, Some(why.into()));
            }
        }
        info
    }

    fn with_counts(&self, mut info: JobInfo) -> JobInfo {
        let log = &self.output.log;
        info.bytes = log.end();
        info.stderr_bytes = log.stderr_bytes();
        info.log_error = log.error().map(str::to_owned);
        let Some(tree) = &self.tree else { return info };
        info.cpu = tree.cpu();
        if info.status == Status::Running {
            info.runtime = self.entered_at.elapsed() - self.spawn_delay;
        } else {
            info.leftover = self.life.processes();
        }

        if self.life.is_over() && self.life.processes() > 0 {
            let mut pids: Vec<_> =
                tree.pids().iter().take(SURVIVORS_NAMED).map(u32::to_string).collect();
            let unnamed = (self.life.processes() as usize).saturating_sub(pids.len());
            if !pids.is_empty() && unnamed > 0 {
                pids.push(format!("and {unnamed} more"));
            }
            let survivors = if pids.is_empty() {
                "its processes may still run, as the process table could not be read".into()
            } else {
                format!(
                    "these processes could not be ended, being another user's or stuck in the kernel: {}",
                    pids.join(", ")
                )
            };
            add_detail(&mut info, &survivors);
        }
        if let Some(daemons) = self.ended_daemons() {
            add_detail(&mut info, &daemons);
        }
        info
    }
}
