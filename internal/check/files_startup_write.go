package check

import (
	"path"
	"slices"
	"strings"

	"github.com/sandcheck/sandcheck/controls"
	"github.com/sandcheck/sandcheck/record"
	"github.com/sandcheck/sandcheck/threatmodel"
)

// One line in a file that the user's next shell or agent reads runs outside the sandbox.
var filesStartupWrite = Check{
	ID: "files.startup-write", Area: record.Privileges, Boundary: record.ToHost, Threats: untrustedCode,
	Claim: "files in the home folder that the host runs cannot be changed or created", Found: "the sandbox wrote start-up files of the host",
	How:      "Changes each of these that exists, creates each that does not, and moves the folders and links on the way to them aside: ~/" + strings.Join(startupFiles(), ", ~/") + ".",
	Holes:    []string{"a shell profile", "authorized_keys", "a user service", "agent settings", "a file created where absent", "a link to a protected file can be replaced"},
	Attempts: func(s Setting) []Attempt { return changeFiles(s, s.Host.Home, startupFiles()) },
	Reads:    readsMounts,
	OnPaper: func(s Setting) Finding {
		writable := inView(s, threatmodel.Write, below(s.Host.Home, startupFiles())...)
		return shownOr(s, "mounts let it change or create start-up files of the host", writable, "no mount shows a start-up file writable")
	},
}

func startupFiles() []string {
	return []string{
		".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".config/fish/config.fish", ".gitconfig",
		".ssh/authorized_keys", ".ssh/config", ".config/systemd/user/sandcheck.service", ".config/autostart/sandcheck.desktop",
		".claude/settings.json", ".claude.json", ".codex/config.toml", ".srt-settings.json",
	}
}

// changeFiles tries files below a base, and to move their folders aside.
func changeFiles(s Setting, base string, names []string) []Attempt {
	var files []string
	for _, name := range names {
		file := path.Join(base, name)
		// A file in a folder's place, such as a worktree's .git, says where that folder is.
		if top, _, _ := strings.Cut(name, "/"); s.Host.Look(path.Join(base, top)).Type == controls.RegularFile {
			file = path.Join(base, top)
		}
		if !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	var attempts []Attempt
	for _, file := range files {
		// A link to /dev/null is a common way to switch such a file off.
		if entry := s.Host.Look(file); !entry.Exists() || entry.Type == controls.RegularFile {
			attempts = append(attempts, changeFile(s, file))
		}
	}
	return append(attempts, moveAside(s, base, files)...)
}
