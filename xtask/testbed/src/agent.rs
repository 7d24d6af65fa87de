//! The agents, their pinned versions, and the settings that point each at the mock model.

use std::fmt;

use serde_json::json;

/// The API key of every agent. The mock model accepts any.
const KEY: &str = "dummy";

/// An npm package at a pinned version. `ARCH` stands for Node's name of the architecture.
#[derive(Debug, Clone, Copy)]
pub struct Package {
    pub name: &'static str,
    pub version: &'static str,
    /// The command that it provides.
    pub command: &'static str,
    /// Where that is under `node_modules`, given that no install script has run.
    pub path: &'static str,
}

/// The headless ACP client that the benchmark compares with.
pub const ACPX: Package =
    Package { name: "acpx", version: "0.19.1", command: "acpx", path: ".bin/acpx" };

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Agent {
    Claude,
    Codex,
    Gemini,
    Opencode,
}

impl Agent {
    pub const ALL: [Self; 4] = [Self::Claude, Self::Codex, Self::Gemini, Self::Opencode];

    /// Its name for `--agent`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Opencode => "opencode",
        }
    }

    /// The agent itself, and then its ACP adapter if it needs one.
    pub fn packages(self) -> &'static [Package] {
        match self {
            Self::Claude => &[
                Package {
                    name: "@anthropic-ai/claude-code",
                    version: "2.1.358",
                    command: "claude",
                    path: "@anthropic-ai/claude-code-linux-ARCH/claude",
                },
                Package {
                    name: "@agentclientprotocol/claude-agent-acp",
                    version: "0.117.1",
                    command: "claude-agent-acp",
                    path: ".bin/claude-agent-acp",
                },
            ],
            Self::Codex => &[
                Package {
                    name: "@openai/codex",
                    version: "0.177.3",
                    command: "codex",
                    path: ".bin/codex",
                },
                Package {
                    name: "@agentclientprotocol/codex-acp",
                    version: "2.13.0",
                    command: "codex-acp",
                    path: ".bin/codex-acp",
                },
            ],
            Self::Gemini => &[Package {
                name: "@google/gemini-cli",
                version: "0.72.0",
                command: "gemini",
                path: ".bin/gemini",
            }],
            Self::Opencode => &[Package {
                name: "opencode-linux-ARCH",
                version: "1.19.6",
                command: "opencode",
                path: "opencode-linux-ARCH/bin/opencode",
            }],
        }
    }

    /// The command that speaks ACP.
    pub fn acp_command(self) -> &'static [&'static str] {
        match self {
            Self::Claude => &["claude-agent-acp"],
            Self::Codex => &["codex-acp"],
            Self::Gemini => &["gemini", "--acp"],
            Self::Opencode => &["opencode", "acp"],
        }
    }

    /// The variables that it needs to use the model at `url`.
    pub(crate) fn environment(self, url: &str) -> Vec<(&'static str, &str)> {
        match self {
            Self::Claude => vec![
                ("ANTHROPIC_BASE_URL", url),
                ("ANTHROPIC_API_KEY", KEY),
                ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
                ("CLAUDE_CODE_MAX_RETRIES", "0"),
                // Otherwise the model would have to search for an MCP server's tools.
                ("ENABLE_TOOL_SEARCH", "false"),
            ],
            Self::Codex => vec![("OPENAI_API_KEY", KEY)],
            Self::Gemini => vec![("GOOGLE_GEMINI_BASE_URL", url), ("GEMINI_API_KEY", KEY)],
            Self::Opencode => vec![
                ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
                ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
                ("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1"),
                ("OPENCODE_DISABLE_LSP_DOWNLOAD", "1"),
            ],
        }
    }

    /// Its settings file, relative to the home directory, and the text of that.
    ///
    /// Its own retries are off where they can be, so that an HTTP error reaches exeunt at once.
    /// Nothing here concerns permissions: those are exeunt's to set.
    pub(crate) fn settings(self, url: &str) -> (&'static str, String) {
        match self {
            Self::Claude => {
                let settings = json!({
                    "hasCompletedOnboarding": true,
                    "customApiKeyResponses": { "approved": [KEY], "rejected": [] },
                });
                (".claude.json", settings.to_string())
            }
            Self::Codex => {
                let settings = format!(
                    "model = 'gpt-5'\nmodel_provider = 'mock'\n\n[model_providers.mock]\n\
                     name = 'mock'\nbase_url = '{url}/v1'\nenv_key = 'OPENAI_API_KEY'\n\
                     wire_api = 'responses'\nrequest_max_retries = 0\nstream_max_retries = 0\n"
                );
                (".codex/config.toml", settings)
            }
            Self::Gemini => {
                let settings = json!({
                    "security": { "auth": { "selectedType": "gemini-api-key" } },
                    "general": { "enableAutoUpdate": false, "maxAttempts": 1 },
                    "privacy": { "usageStatisticsEnabled": false },
                });
                (".gemini/settings.json", settings.to_string())
            }
            Self::Opencode => {
                let provider = json!({
                    "npm": "@ai-sdk/openai-compatible",
                    "options": { "baseURL": format!("{url}/v1"), "apiKey": KEY },
                    "models": { "first": {}, "second": {} },
                });
                let settings = json!({ "model": "mock/first", "provider": { "mock": provider } });
                (".config/opencode/opencode.json", settings.to_string())
            }
        }
    }
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
