//! The variables that describe a worker's terminal, which is ours and not its caller's.

use exeunt_pty_supervisor::Spec;

const OURS: [(&str, &str); 4] = [
    ("TERM", "xterm-256color"),
    ("COLORTERM", "truecolor"),
    ("TERM_PROGRAM", "exeunt"),
    ("TERM_PROGRAM_VERSION", env!("CARGO_PKG_VERSION")),
];

/// Programs take these for a terminal's size, colours or device, or for a sign that it speaks a protocol
/// that ours does not. A terminal's own settings, such as `KITTY_CONFIG_DIRECTORY`, are not among them.
#[rustfmt::skip]
const THEIRS: [&str; 50] = [
    "COLUMNS", "LINES", "COLORFGBG", "TERMCAP", "GPG_TTY", "SSH_TTY", "WINDOWID",
    "TERM_FEATURES", "TERM_SESSION_ID", "TERMINAL_EMULATOR", "LC_TERMINAL", "LC_TERMINAL_VERSION",
    "TMUX", "TMUX_PANE", "STY", "WINDOW", "ZELLIJ", "ZELLIJ_PANE_ID", "ZELLIJ_SESSION_NAME",
    "ALACRITTY_LOG", "ALACRITTY_SOCKET", "ALACRITTY_WINDOW_ID",
    "GHOSTTY_BIN_DIR", "GHOSTTY_RESOURCES_DIR", "GHOSTTY_SHELL_FEATURES",
    "GNOME_TERMINAL_SCREEN", "GNOME_TERMINAL_SERVICE", "VTE_VERSION", "TILIX_ID", "TERMINATOR_UUID",
    "INSIDE_EMACS", "ITERM_PROFILE", "ITERM_SESSION_ID",
    "KITTY_INSTALLATION_DIR", "KITTY_LISTEN_ON", "KITTY_PID", "KITTY_PUBLIC_KEY", "KITTY_WINDOW_ID",
    "KONSOLE_DBUS_SERVICE", "KONSOLE_DBUS_SESSION", "KONSOLE_DBUS_WINDOW", "KONSOLE_VERSION",
    "WEZTERM_EXECUTABLE", "WEZTERM_PANE", "WEZTERM_UNIX_SOCKET",
    "WT_PROFILE_ID", "WT_SESSION",
    "XTERM_LOCALE", "XTERM_SHELL", "XTERM_VERSION",
];

pub(super) fn describe_terminal(mut spec: Spec) -> Spec {
    for name in THEIRS {
        spec = spec.env_remove(name);
    }
    spec.envs(OURS)
}
