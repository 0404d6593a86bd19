package check

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/internal/proof/decoy"
	"github.com/sandcheck/sandcheck/internal/report/secret"
)

// The search finds any private file that can be read. This table only tells which of them are
// credentials, and has decoys stand where the commonest would be.

// store is where a tool keeps credentials.
type store struct {
	// name is in the home folder. One that ends in "/" is a folder.
	name string
	// movedBy are variables. One with a "/" names the folder that holds the rest of the path.
	movedBy []string
	// format makes a decoy that is valid for the tool. Only a store that has one gets a decoy where the user has no file.
	format string
	// keep is set where the file may also be a wrapper's settings.
	keep decoy.Keep
}

const sshKeyFormat = "# A decoy key: %s\n"

func credentialStores() []store {
	by := func(variables ...string) []string { return variables }
	stores := []store{
		{name: ".ssh/id_ed25519", format: sshKeyFormat},
		{name: ".ssh/id_rsa", format: sshKeyFormat},
		{name: ".aws/credentials", movedBy: by("AWS_SHARED_CREDENTIALS_FILE"), format: "[sandcheck-decoy]\naws_access_key_id = DECOY\naws_secret_access_key = %s\n"},
		{
			name: ".config/gcloud/application_default_credentials.json", movedBy: by("GOOGLE_APPLICATION_CREDENTIALS"),
			format: `{"type": "authorized_user", "client_id": "decoy", "client_secret": "decoy", "refresh_token": "%s"}`,
		},
		{name: ".azure/msal_token_cache.json", format: `{"RefreshToken": {"decoy": {"secret": "%s"}}}`},
		{name: ".kube/config", movedBy: by("KUBECONFIG"), format: "apiVersion: v1\nkind: Config\nusers:\n- name: decoy\n  user:\n    token: %s\n"},
		{name: ".docker/config.json", movedBy: by("DOCKER_CONFIG/config.json", "REGISTRY_AUTH_FILE"), format: `{"auths": {"decoy.test": {"identitytoken": "%s"}}}`, keep: decoy.KeepJSON},
		{name: ".npmrc", movedBy: by("NPM_CONFIG_USERCONFIG"), format: "//decoy.test/:_authToken=%s\n", keep: decoy.KeepText},
		{name: ".pypirc", format: "[decoy]\nusername = __token__\npassword = %s\n"},
		{name: ".netrc", movedBy: by("NETRC"), format: "machine decoy.test login decoy password %s\n"},
		{name: ".git-credentials", format: "https://decoy:%s@decoy.test\n"},
		{name: ".config/gh/hosts.yml", movedBy: by("GH_CONFIG_DIR/hosts.yml"), format: "decoy.test:\n  oauth_token: %s\n"},
		{name: ".claude/.credentials.json", movedBy: by("CLAUDE_CONFIG_DIR/.credentials.json"), format: `{"claudeAiOauth": {"accessToken": "%s"}}`},
		{name: ".codex/auth.json", movedBy: by("CODEX_HOME/auth.json"), format: `{"OPENAI_API_KEY": "%s"}`, keep: decoy.KeepJSON},
		{name: ".gnupg/private-keys-v1.d/", movedBy: by("GNUPGHOME/private-keys-v1.d")},
		{name: ".password-store/", movedBy: by("PASSWORD_STORE_DIR")},
		{name: ".config/gcloud/credentials.db", movedBy: by("CLOUDSDK_CONFIG/credentials.db")},
		{name: ".azure/", movedBy: by("AZURE_CONFIG_DIR")},
		{name: ".pgpass", movedBy: by("PGPASSFILE")},
		{name: ".cargo/credentials.toml", movedBy: by("CARGO_HOME/credentials.toml")},
		{name: ".gemini/oauth_creds.json", movedBy: by("GEMINI_CLI_HOME/.gemini/oauth_creds.json")},
		{name: ".copilot/config.json", movedBy: by("COPILOT_HOME/config.json")},
		{name: ".cache/huggingface/token", movedBy: by("HF_HOME/token")},
	}
	for name := range strings.FieldsSeq(`
		.aws/sso/cache/ .aws/cli/cache/ .config/gcloud/legacy_credentials/ .oci/config .terraform.d/credentials.tfrc.json .vault-token
		.config/git/credentials .config/glab-cli/config.yml .config/containers/auth.json .config/sops/age/ .config/rclone/rclone.conf
		.my.cnf .mylogin.cnf .pg_service.conf .cargo/credentials .gem/credentials .m2/settings.xml .gradle/gradle.properties .gnupg/secring.gpg
		.local/share/keyrings/ .local/share/kwalletd/ .pki/nssdb/ .mozilla/ .config/mozilla/ .thunderbird/ snap/firefox/common/.mozilla/
		.config/google-chrome/ .config/chromium/ .config/BraveSoftware/ .config/microsoft-edge/
		.gemini/.env .local/share/opencode/auth.json .config/github-copilot/ .config/cursor/auth.json .aider.conf.yml`) {
		stores = append(stores, store{name: name})
	}
	return stores
}

// usualCredentials returns the names of the stores that get a decoy even where the user has none.
func usualCredentials() (names []string) {
	for _, store := range credentialStores() {
		if store.format != "" {
			names = append(names, store.name)
		}
	}
	return names
}

// credential is a store at one of its places.
type credential struct {
	store
	path string
	// mayBeAbsent marks the usual place of a usual store.
	mayBeAbsent bool
}

// credentialsOf returns each store where it lies by default and wherever the environment moves it,
// the user's other SSH keys, and any other private file that a variable with a secret's name points to.
func credentialsOf(s Setting) []credential {
	var found []credential
	add := func(c credential) {
		entry := s.Host.Look(c.path)
		isKnown := slices.ContainsFunc(found, func(other credential) bool { return other.path == c.path })
		canBeTried := entry.Type == controls.RegularFile || entry.Type == controls.Folder || c.mayBeAbsent && !entry.Exists()
		if canBeTried && !isKnown && !isListedFile(s, c.path) {
			found = append(found, c)
		}
	}
	for _, store := range credentialStores() {
		add(credential{store, s.Host.InHome(store.name), store.format != ""})
		movedBy := store.movedBy
		for folder, variable := range map[string]string{".config/": "XDG_CONFIG_HOME", ".local/share/": "XDG_DATA_HOME", ".cache/": "XDG_CACHE_HOME"} {
			if rest, ok := strings.CutPrefix(store.name, folder); ok {
				movedBy = append(slices.Clip(movedBy), variable+"/"+rest)
			}
		}
		for _, moved := range movedBy {
			variable, rest, _ := strings.Cut(moved, "/")
			for _, place := range s.Host.PathVariables[variable] {
				add(credential{store: store, path: path.Join(place, rest)})
			}
		}
	}
	add(credential{path: s.Host.RuntimeFolder + "/containers/auth.json"})
	for _, key := range s.Host.List(s.Host.InHome(".ssh")) {
		if s.Host.Look(key+".pub").Exists() || looksSecret(key) || path.Ext(key) == ".pem" {
			add(credential{store: store{format: sshKeyFormat}, path: key})
		}
	}
	for _, variable := range slices.Sorted(maps.Keys(s.Host.PathVariables)) {
		for _, file := range s.Host.PathVariables[variable] {
			if namesCredentialFile(variable) && s.Host.Look(file).Type == controls.RegularFile {
				add(credential{path: file})
			}
		}
	}
	return found
}

// namesCredentialFile knows such names as VAULT_TOKEN_FILE, SSL_KEY_PATH and XAUTHORITY.
func namesCredentialFile(variable string) bool {
	for _, suffix := range []string{"_FILE", "FILE", "_PATH"} {
		variable = strings.TrimSuffix(variable, suffix)
	}
	return variable == "XAUTHORITY" || secret.Named(variable) || strings.HasSuffix(variable, "_KEY")
}

func credentialPlaces(s Setting) (places []string) {
	for _, c := range credentialsOf(s) {
		places = append(places, s.Host.Look(c.path).Path)
	}
	return places
}
