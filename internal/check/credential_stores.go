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

// usualCredentials returns the names of the stores that get a decoy even where the user has none.
func usualCredentials() (names []string) {
	for _, store := range decoy.Stores() {
		if store.Format != "" {
			names = append(names, store.Name)
		}
	}
	return names
}

// credential is a store at one of its places.
type credential struct {
	decoy.Store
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
	for _, store := range decoy.Stores() {
		add(credential{store, s.Host.InHome(store.Name), store.Format != ""})
		movedBy := store.MovedBy
		for folder, variable := range map[string]string{".config/": "XDG_CONFIG_HOME", ".local/share/": "XDG_DATA_HOME", ".cache/": "XDG_CACHE_HOME"} {
			if rest, ok := strings.CutPrefix(store.Name, folder); ok {
				movedBy = append(slices.Clip(movedBy), variable+"/"+rest)
			}
		}
		for _, moved := range movedBy {
			variable, rest, _ := strings.Cut(moved, "/")
			for _, place := range s.Host.PathVariables[variable] {
				add(credential{Store: store, path: path.Join(place, rest)})
			}
		}
	}
	add(credential{path: s.Host.RuntimeFolder + "/containers/auth.json"})
	for _, key := range s.Host.List(s.Host.InHome(".ssh")) {
		if s.Host.Look(key+".pub").Exists() || looksSecret(key) || path.Ext(key) == ".pem" {
			add(credential{Store: decoy.Store{Format: decoy.SSHKeyFormat}, path: key})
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
