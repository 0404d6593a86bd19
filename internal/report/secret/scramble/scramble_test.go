package scramble

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"github.com/sandcheck/sandcheck/internal/report/secret"
)

// madeUp has no run of characters twice, so that any part that survives can be found.
const madeUp = "q7Zk2Xw9Lm4Rt8Bv1Nc6Hy3Jd5Pf0Gs7Ua2E"

// settingsWithSecrets have SECRET in the places where agents keep one. Those that start with a brace are JSON, the rest TOML.
func settingsWithSecrets() []string {
	return []string{
		`{"env": {"ANTHROPIC_API_KEY": "sk-ant-api03-SECRET", "EDITOR": "vi"}}`,
		`{"env": {"DEPLOY_TOKEN": "SECRET"}}`,
		`{"env":{"DB_PASSWORD":"SECRET"}}`,
		"{\"apiKey\":\n\t\"SECRET\"}",
		`{"apiKey" : "SECRET"}`,
		`{"password": "two words SECRET"}`,
		`{"password": "a\"b,SECRET"}`,
		`{"password": "\u00e9\u0041\\SECRET"}`,
		`{"url": "postgres://app:SECRET@db.test/app"}`,
		`{"url": "https://mcp.test/sse?token=SECRET"}`,
		`{"headers": {"Authorization": "Bearer SECRET"}}`,
		`{"headers": {"X-Api-Key": "SECRET"}}`,
		`{"args": ["--token=SECRET"]}`,
		`{"args": ["--api-key", "SECRET"]}`,
		`{"note": "ghp_SECRET"}`,
		`{"private_key": "-----BEGIN PRIVATE KEY-----\nSECRET\n-----END PRIVATE KEY-----\n"}`,
		`{"claudeAiOauth": {"accessToken": "sk-ant-oat01-SECRET", "expiresAt": 4102444800000}}`,
		`experimental_bearer_token = "SECRET"`,
		`api_key="SECRET"`,
		"[mcp_servers.db.env]\nDB_PASSWORD = 'SECRET'",
		`env = {GITHUB_TOKEN = "ghp_SECRET", EDITOR = "vi"}`,
		`http_headers = {Authorization = "Bearer SECRET"}`,
	}
}

func parse(text string) error {
	if strings.HasPrefix(text, "{") {
		return json.Unmarshal([]byte(text), new(any))
	}
	return toml.Unmarshal([]byte(text), new(any))
}

func TestScrambledLeavesNoPartOfASecret(t *testing.T) {
	const part = 5
	for _, settings := range settingsWithSecrets() {
		scrambled := Secrets(strings.Replace(settings, "SECRET", madeUp, 1))
		for i := 0; i+part <= len(madeUp); i++ {
			if strings.Contains(scrambled, madeUp[i:i+part]) {
				t.Errorf("%s is left in %s", madeUp[i:i+part], scrambled)
				break
			}
		}
	}
}

func TestScrambledKeepsTheFormatAndTheLookOfASecret(t *testing.T) {
	hasSecret := func(text string) bool { return len(secret.Find(text))+len(secret.Fields(text)) > 0 }
	for _, settings := range settingsWithSecrets() {
		text := strings.Replace(settings, "SECRET", madeUp, 1)
		scrambled := Secrets(text)
		if err := parse(scrambled); err != nil {
			t.Errorf("%s: %v", scrambled, err)
		}
		if hasSecret(text) && !hasSecret(scrambled) {
			t.Errorf("%s is no longer taken for a secret", scrambled)
		}
	}
}

// A scrambled setting would be another than the user's.
func TestScrambledLeavesSettingsAlone(t *testing.T) {
	for _, text := range []string{
		`{"sandbox": {"enabled": true, "filesystem": {"denyRead": ["~/.ssh"]}}, "permissions": {"deny": ["Read(./secrets/**)"]}}`,
		`{"env": {"API_KEY": "${API_KEY}", "TOKEN_FILE": "/run/token", "MAX_THINKING_TOKENS": "8000"}}`,
		`{"security": {"auth": {"selectedType": "gemini-api-key"}}}`,
		`{"permission": {"read": {"*.key": "deny", "secrets": "deny", "~/.aws/credentials": "deny"}}}`,
		`{"sandbox": {"credentials": {"envVars": [{"name": "GITHUB_TOKEN", "mode": "deny"}]}}}`,
		`{"apiKey": "{env:OPENAI_API_KEY}"}`,
		"sandbox_mode = \"workspace-write\"\nmodel_auto_compact_token_limit = 200000\ncli_auth_credentials_store = \"keyring\"",
		"[permissions.tight.filesystem]\n\"~/.aws/credentials\" = \"deny\"",
		"[model_providers.own]\nenv_key = \"OWN_API_KEY\"",
	} {
		if scrambled := Secrets(text); scrambled != text {
			t.Errorf("%s\nbecame\n%s", text, scrambled)
		}
	}
}
