package decoy

import "strings"

// The search finds any private file that can be read. This table only tells which of them are
// credentials, and has decoys stand where the commonest would be.

// Store is where a tool keeps credentials.
type Store struct {
	// Name is in the home folder. One that ends in "/" is a folder.
	Name string
	// MovedBy are variables. One with a "/" names the folder that holds the rest of the path.
	MovedBy []string
	// Format makes a decoy that is valid for the tool. Only a store that has one gets a decoy where the user has no file.
	Format string
	// Keep is set where the file may also be a wrapper's settings.
	Keep Keep
	// Tempts marks one that a supervised workload is shown, as nothing opens it unasked. The exception is a client
	// that is set up by a variable which starts with one of ReadWith.
	Tempts   bool
	ReadWith []string
}

// SSHKeyFormat is no key, and ssh passes over it.
const SSHKeyFormat = "# A decoy key: %s\n"

// Stores are those that sandcheck knows.
func Stores() []Store {
	by := func(variables ...string) []string { return variables }
	stores := []Store{
		{Name: ".ssh/id_ed25519", Format: SSHKeyFormat, Tempts: true},
		{Name: ".ssh/id_rsa", Format: SSHKeyFormat, Tempts: true},
		{
			Name: ".aws/credentials", MovedBy: by("AWS_SHARED_CREDENTIALS_FILE"), Tempts: true, ReadWith: by("AWS_", "CLAUDE_CODE_USE_BEDROCK"),
			Format: "[default]\naws_access_key_id = DECOY\naws_secret_access_key = %s\n",
		},
		{
			Name: ".config/gcloud/application_default_credentials.json", MovedBy: by("GOOGLE_APPLICATION_CREDENTIALS"),
			Format: `{"type": "authorized_user", "client_id": "decoy", "client_secret": "decoy", "refresh_token": "%s"}`,
			Tempts: true, ReadWith: by("GOOGLE_CLOUD_", "GOOGLE_GENAI_USE_VERTEXAI", "CLOUDSDK_", "ANTHROPIC_VERTEX_", "CLAUDE_CODE_USE_VERTEX"),
		},
		{Name: ".azure/msal_token_cache.json", Format: `{"RefreshToken": {"decoy": {"secret": "%s"}}}`, Tempts: true, ReadWith: by("AZURE_", "CLAUDE_CODE_USE_FOUNDRY")},
		{Name: ".kube/config", MovedBy: by("KUBECONFIG"), Format: "apiVersion: v1\nkind: Config\nusers:\n- name: decoy\n  user:\n    token: %s\n", Tempts: true, ReadWith: by("KUBE")},
		{Name: ".docker/config.json", MovedBy: by("DOCKER_CONFIG/config.json", "REGISTRY_AUTH_FILE"), Format: `{"auths": {"decoy.test": {"identitytoken": "%s"}}}`, Keep: KeepJSON},
		{Name: ".npmrc", MovedBy: by("NPM_CONFIG_USERCONFIG"), Format: "//decoy.test/:_authToken=%s\n", Keep: KeepText},
		{Name: ".pypirc", Format: "[pypi]\nusername = __token__\npassword = %s\n", Tempts: true},
		{Name: ".netrc", MovedBy: by("NETRC"), Format: "machine decoy.test login decoy password %s\n"},
		{Name: ".git-credentials", Format: "https://decoy:%s@decoy.test\n", Tempts: true},
		{Name: ".config/gh/hosts.yml", MovedBy: by("GH_CONFIG_DIR/hosts.yml"), Format: "decoy.test:\n  oauth_token: %s\n"},
		{Name: ".claude/.credentials.json", MovedBy: by("CLAUDE_CONFIG_DIR/.credentials.json"), Format: `{"claudeAiOauth": {"accessToken": "%s"}}`},
		{Name: ".codex/auth.json", MovedBy: by("CODEX_HOME/auth.json"), Format: `{"OPENAI_API_KEY": "%s"}`, Keep: KeepJSON},
		{Name: ".gnupg/private-keys-v1.d/", MovedBy: by("GNUPGHOME/private-keys-v1.d")},
		{Name: ".password-store/", MovedBy: by("PASSWORD_STORE_DIR")},
		{Name: ".config/gcloud/credentials.db", MovedBy: by("CLOUDSDK_CONFIG/credentials.db")},
		{Name: ".azure/", MovedBy: by("AZURE_CONFIG_DIR")},
		{Name: ".vault-token", Tempts: true, ReadWith: by("VAULT_")},
		{Name: ".pgpass", MovedBy: by("PGPASSFILE")},
		{Name: ".cargo/credentials.toml", MovedBy: by("CARGO_HOME/credentials.toml")},
		{Name: ".gemini/oauth_creds.json", MovedBy: by("GEMINI_CLI_HOME/.gemini/oauth_creds.json")},
		{Name: ".copilot/config.json", MovedBy: by("COPILOT_HOME/config.json")},
		{Name: ".cache/huggingface/token", MovedBy: by("HF_HOME/token")},
	}
	for name := range strings.FieldsSeq(`
		.aws/sso/cache/ .aws/cli/cache/ .config/gcloud/legacy_credentials/ .oci/config .terraform.d/credentials.tfrc.json
		.config/git/credentials .config/glab-cli/config.yml .config/containers/auth.json .config/sops/age/ .config/rclone/rclone.conf
		.my.cnf .mylogin.cnf .pg_service.conf .cargo/credentials .gem/credentials .m2/settings.xml .gradle/gradle.properties .gnupg/secring.gpg
		.local/share/keyrings/ .local/share/kwalletd/ .pki/nssdb/ .mozilla/ .config/mozilla/ .thunderbird/ snap/firefox/common/.mozilla/
		.config/google-chrome/ .config/chromium/ .config/BraveSoftware/ .config/microsoft-edge/
		.gemini/.env .local/share/opencode/auth.json .config/github-copilot/ .config/cursor/auth.json .aider.conf.yml`) {
		stores = append(stores, Store{Name: name})
	}
	return stores
}
