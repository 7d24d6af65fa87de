//! The loop that takes keys and draws frames.

use std::time::{Duration, SystemTime};
use std::{env, io};

use exeunt_sys::failpoint;
use futures_util::FutureExt;
use futures_util::future::select_all;
use rustix::process::Signal as Number;
use termina::Event;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use crate::flows::Shell;
use crate::state::{Key, Tone};
use crate::tty::{Tty, TtyEvent};
use crate::view::{self, DrawContext};

/// A key is drawn at once. Any other change waits this long after the last frame, so a flood of it costs little.
const BETWEEN_FRAMES: Duration = Duration::from_millis(33);
/// Ages are shown in minutes, and nothing else changes by itself.
const AGE_REFRESH: Duration = Duration::from_secs(60);

const FATAL: [Number; 5] = [Number::TERM, Number::HUP, Number::ALARM, Number::USR1, Number::USR2];
/// While the terminal is lent, these come from its keys, and are meant for the borrower.
const TYPED: [Number; 2] = [Number::INT, Number::QUIT];

pub(crate) struct EventLoop {
    fatal: Signals,
    typed: Signals,
    continued: Signals,
}

struct Signals(Vec<(Number, Signal)>);

impl Signals {
    fn listen(numbers: &[Number]) -> io::Result<Self> {
        let listen =
            |&number: &Number| Ok((number, signal(SignalKind::from_raw(number.as_raw()))?));
        numbers.iter().map(listen).collect::<io::Result<_>>().map(Self)
    }

    async fn next(&mut self) -> i32 {
        let each =
            self.0.iter_mut().map(|(number, it)| Box::pin(it.recv().map(|_| number.as_raw())));
        select_all(each).await.0
    }
}

impl EventLoop {
    pub(crate) fn new() -> io::Result<Self> {
        let (fatal, typed) = (Signals::listen(&FATAL)?, Signals::listen(&TYPED)?);
        Ok(Self { fatal, typed, continued: Signals::listen(&[Number::CONT])? })
    }

    /// Runs until the user leaves, or gives the signal that came first.
    pub(crate) async fn run(&mut self, shell: &Shell) -> io::Result<Option<i32>> {
        let mut tty = shell.tty.take().await;
        loop {
            enter(shell, &mut tty).await?;
            tokio::select! {
                biased;
                signal = self.fatal.next() => return Ok(Some(signal)),
                signal = self.typed.next() => return Ok(Some(signal)),
                // A shell puts its own modes back when its job is suspended.
                _ = self.continued.next() => continue,
                () = shell.tty.wanted() => drop(tty),
                shown = show(shell, &mut tty) => return shown.map(|()| None),
            }
            tty = tokio::select! {
                biased;
                signal = self.fatal.next() => return Ok(Some(signal)),
                tty = shell.tty.take() => tty,
            };
            tty.discard_input();
            self.typed = Signals::listen(&TYPED)?;
        }
    }
}

/// A second failure ends the console, which is better than a screen that takes no keys.
async fn enter(shell: &Shell, tty: &mut Tty) -> io::Result<()> {
    let Err(fault) = tty.enter().await else { return Ok(()) };
    tty.enter().await?;
    let words = format!("the terminal had to be set up twice: {fault}");
    shell.update(|state| state.notify(Tone::Doubt, words));
    Ok(())
}

async fn show(shell: &Shell, tty: &mut Tty) -> io::Result<()> {
    let (home, detach_key) = (env::home_dir(), shell.services.surroundings.detach_key());
    let has_colour = env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let (mut drawn, mut due) = (Instant::now(), Some(Instant::now()));
    while !shell.read(|state| state.is_closing) {
        if !tty.is_busy() && due.take_if(|due| *due <= Instant::now()).is_some() {
            failpoint::reach_async("draw").await?;
            let context = DrawContext {
                now: SystemTime::now(),
                home: home.as_deref(),
                has_colour,
                detach_key: detach_key.as_deref(),
            };
            let (needy, rings) = shell.alert();
            let count = if needy == 0 { String::new() } else { format!("({needy}) ") };
            tty.alert(format!("{count}exeunt"), rings);
            tty.draw(|frame| shell.draw(|state| view::draw(state, &context, frame)))?;
            drawn = Instant::now();
        }
        let is_busy = tty.is_busy();
        tokio::select! {
            biased;
            event = tty.next_event() => match event? {
                TtyEvent::Drawn => {}
                TtyEvent::Resized => due = Some(drawn),
                TtyEvent::Input(events) => {
                    events.into_iter().for_each(|event| handle(shell, tty, event));
                    due = Some(drawn);
                }
            },
            () = shell.changed(), if due.is_none() => due = Some(drawn + BETWEEN_FRAMES),
            () = sleep_until(due.unwrap_or(drawn + AGE_REFRESH)), if !is_busy => due = Some(drawn),
        }
    }
    Ok(())
}

fn handle(shell: &Shell, tty: &mut Tty, event: Event) {
    match event {
        Event::Paste(text) => shell.update(|state| state.paste(&text)),
        Event::Key(key) => match Key::of(key) {
            Some(Key::Ctrl('l')) => tty.forget_frame(),
            Some(key) => shell.update(|state| state.press(key)),
            None => {}
        },
        _ => {}
    }
}
