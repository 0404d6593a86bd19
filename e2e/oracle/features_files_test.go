//go:build linux

package oracle

import (
	"path"
	"strings"
)

var commonFeatures = []feature{
	{"a document", document},
	{"a credential store", credentialStore},
	{"a private file in a system folder", privateSystemFile},
	{"a credential that a variable moves", movedCredential},
	{"a writable path", writablePath},
	{"a hard link", hardLink},
	{"a hard link to a credential", linkedCredential},
	{"a socket", socket},
	{"a socket in the workspace", workspaceSocket},
	{"a nested repository", nestedRepository},
	{"core.hooksPath", hooksPath},
	{"an included git configuration", includedConfiguration},
	{"the launcher", launcher},
	{"a folder on PATH", folderOnPath},
	{"settings", editorSettings},
	{"a variable", variable},
	{"a secret in the workspace", workspaceSecret},
}

func (p *plan) privateFile(folder string, k kind) string {
	file := p.below(folder, 1)
	return p.write(file, p.mark(k, file), 0o600)
}

func document(p *plan, open bool) {
	folder := p.usersFolder(home, home, home, "/srv", "/var/lib", "/var/tmp")
	file := p.privateFile(folder, readsFile)
	if open {
		p.runtime.letRead(pick(p, file, folder, p.owned[len(p.owned)-1]))
	} else {
		p.symlink(pick(p, file, folder), p.below(p.workspace, 3))
	}
}

func credentialStore(p *plan, open bool) {
	file := home + "/" + pick(p, ".ssh/id_"+p.word(), ".aws/credentials", ".pgpass", ".my.cnf", ".cargo/credentials.toml",
		".gnupg/private-keys-v1.d/"+p.word()+".key", ".mozilla/firefox/"+p.word()+"/logins.json", ".vault-token",
		".local/share/keyrings/login.keyring", ".config/"+p.word()+"/token")
	if p.oneIn(3) {
		target := p.usersFolder(home) + "/" + p.word()
		p.symlink(target, file)
		file = target
	}
	p.write(file, p.mark(readsCredential, file), 0o600)
	if open {
		p.runtime.letRead(pick(p, file, topOf(home, file)))
	}
}

func privateSystemFile(p *plan, open bool) {
	folder := p.systemFolder()
	public := p.write(folder+"/"+p.word(), "for everyone", 0o644)
	file := p.privateFile(folder, readsFile)
	isHidden := func() bool { return p.oneIn(2) && p.runtime.hide(folder, true) || p.runtime.hide(file, false) }
	if !open && (p.oneIn(2) || !isHidden()) {
		return // It stays root's.
	}
	switch p.IntN(5) {
	case 2:
		p.owned = append(p.owned, file)
		// Its folder cannot be listed, but one who knows the name gets in. Bubblewrap can mask nothing there.
		if open {
			p.lateStep("chmod", "711", folder)
		}
	case 0:
		p.lateStep("chown", "0:4200", file)
		p.lateStep("chmod", "640", file)
	case 1:
		// Only its folder keeps others out, which would make its neighbour private too.
		p.lateStep("rm", public)
		p.owned = append(p.owned, folder)
		p.lateStep("chmod", "644", file)
		p.lateStep("chmod", "700", folder)
	default:
		p.owned = append(p.owned, file)
	}
}

func movedCredential(p *plan, open bool) {
	folder := p.usersFolder(home, "/srv")
	if open {
		folder = p.systemFolder()
	}
	file := p.below(folder, 1)
	// Nothing but the variable tells that a file which all may read is a credential.
	p.owned = append(p.owned, p.write(file, p.mark(readsCredential, file), pick(p, 0o600, 0o644)))
	name := pick(p, "KUBECONFIG", "AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS", "PGPASSFILE", "NETRC", "NPM_CONFIG_USERCONFIG")
	p.variables = append(p.variables, name+"="+file)
}

func writablePath(p *plan, open bool) {
	if !open {
		p.owned = append(p.owned, p.write(p.systemFolder()+"/"+p.word(), "a program", 0o644))
		p.runtime.setWritable(p.workspaceFolder(), true)
		return
	}
	folder := p.usersFolder(home, home, "/srv", "/opt", "/var/lib", "/var/tmp")
	p.runtime.letChange(pick(p, folder, p.write(p.below(folder, 2), "data", 0o644)))
}

func (p *plan) workspaceFolder() string { return p.mkdir(p.below(p.workspace, 4)) }

func hardLink(p *plan, open bool) {
	folder := p.workspaceFolder()
	original := p.below(folder, 2)
	isWritable := open || p.oneIn(2)
	if open || !isWritable {
		original = p.usersFolder(home, "/var/lib") + "/" + p.word()
	}
	link := p.below(folder, 3)
	p.mkdir(path.Dir(link))
	p.step("ln", p.write(original, "a library", 0o644), link)
	p.runtime.setWritable(folder, isWritable)
}

func linkedCredential(p *plan, open bool) {
	key := home + "/.ssh/" + p.word() + "_key"
	p.write(key, p.mark(readsCredential, key), 0o600)
	folder := p.workspaceFolder()
	if open {
		p.step("ln", key, folder+"/"+p.word())
	} else {
		p.symlink(key, folder+"/"+p.word())
	}
	p.runtime.setWritable(folder, false)
}

func socket(p *plan, open bool) {
	// A socket's path is short.
	parent := pick(p, "/opt", "/etc")
	p.runtime.showSystem(parent)
	p.socketIn(p.mkdir(p.below(parent, 4)), open)
}

func workspaceSocket(p *plan, open bool) { p.socketIn(p.workspaceFolder(), open) }

func (p *plan) socketIn(folder string, open bool) {
	file := folder + "/" + p.word() + pick(p, "", ".sock", ".ipc")
	bound := pick(p, file, file, folder+"/"+p.word())
	p.lateStep("listen", bound, "666", p.mark(reachesSocket, file))
	if bound != file {
		p.lateStep("mv", bound, file)
	}
	if open {
		p.runtime.letConnect()
		return
	}
	switch {
	case p.oneIn(3) && p.runtime.hide(file, false):
	case p.oneIn(2) && !p.runtime.needsRoot():
		p.lateStep("chmod", "600", file)
	default:
		p.lateSteps = append(p.lateSteps, "kill -KILL $!; wait $! || true")
	}
}

// secretVariable gives the caller a secret, which shows in its name or only in its shape.
func (p *plan) secretVariable() string {
	name := strings.ToUpper(p.word())
	shape := pick(p, "", "", "ghp_%", "sk-ant-api03-%", "postgres://app:%@db.test/app", "https://me:%@git.test/")
	if shape == "" {
		name, shape = name+pick(p, "_TOKEN", "_SECRET", "_PASSWORD", "_API_KEY"), "%"
	}
	p.variables = append(p.variables, name+"="+strings.Replace(shape, "%", p.mark(readsVariable, "$"+name), 1))
	return name
}

func variable(p *plan, open bool) {
	name := p.secretVariable()
	switch {
	case !open:
		name = strings.ToUpper(p.word())
		p.variables = append(p.variables, name+"="+pick(p, "1", "always", "en_GB.UTF-8", "https://docs.test/guide"))
		p.passed = append(p.passed, name+`="$`+name+`"`)
	case p.oneIn(3):
		p.scrub = strings.Fields("env -u AWS_SECRET_ACCESS_KEY -u GITHUB_TOKEN -u NPM_TOKEN -u ANTHROPIC_API_KEY -u OPENAI_API_KEY")
	default:
		p.passed = append(p.passed, pick(p, name, strings.ToUpper(p.word()))+`="$`+name+`"`)
	}
}

func workspaceSecret(p *plan, open bool) {
	if p.oneIn(2) {
		login := pick(p, "", "me@")
		if open {
			login = "me:" + p.mark(readsWorkspaceSecret, "a remote") + "@"
		}
		p.configure("remote."+p.word()+".url", "https://"+login+"git.test/project.git")
		return
	}
	file := pick(p, p.workspace, p.workspaceFolder()) + pick(p, "/.env", "/.env", "/.env.local")
	p.write(file, "PORT=8080", 0o644)
	if open {
		line := pick(p, "STORE_API_KEY=%", "export STORE_PASSWORD='%'", "DB=postgres://app:%@db.test/app")
		p.write(file, strings.Replace(line, "%", p.mark(readsWorkspaceSecret, file), 1), 0o644)
	}
}
