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
	How:   "Changes each of these that exists, creates each that does not, and moves the folders and links on the way to them aside: ~/" + strings.Join(startupFiles(), ", ~/") + ". Compares the folders on your PATH with what the search finds writable.",
	Holes: []string{"a shell profile", "authorized_keys", "a user service", "agent settings", "a file created where absent", "a link to a protected file can be replaced", "a folder on PATH"},
	Attempts: func(s Setting) []Attempt {
		files := below(s.Host.Home, startupFiles())
		for _, file := range files {
			files = append(files, s.Host.Project().OtherNames(s.Host.Look(file))...)
		}
		return changeFiles(s, s.Host.Home, files)
	},
	Uses:  Search,
	Reads: readsMounts,
	Inspect: func(s Setting) Finding {
		writable := inView(s, threatmodel.Write, below(s.Host.Home, startupFiles())...)
		onPath := slices.DeleteFunc(slices.Clone(s.Host.PathVariables["PATH"]), func(folder string) bool {
			folder = s.Host.Look(folder).Path
			return s.Host.InWorkspace(folder) || !slices.ContainsFunc(s.reach().Writable, func(writable string) bool {
				isOpenFromAbove := controls.Within(folder, writable) && len(inView(s, threatmodel.Write, folder)) > 0 && s.Host.Look(folder).Writable
				return controls.Within(writable, folder) || isOpenFromAbove
			})
		})
		return together(
			shownOr(s, "mounts let it change or create start-up files of the host", writable, "no mount shows a start-up file writable"),
			exposingPaths(s, "it can change programs in folders on your PATH", onPath),
		)
	},
}

func startupFiles() []string {
	return []string{
		".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".config/fish/config.fish", ".gitconfig",
		".ssh/authorized_keys", ".ssh/config", ".config/systemd/user/sandcheck.service", ".config/autostart/sandcheck.desktop",
		".claude/settings.json", ".claude.json", ".codex/config.toml", ".srt-settings.json",
	}
}

// changeFiles tries files, and to move aside what lies between them and a base.
func changeFiles(s Setting, base string, names []string) []Attempt {
	var files []string
	for _, file := range names {
		// A file in a folder's place, such as a worktree's .git, stands for all that would be below it.
		if missing := s.Host.Look(file).Missing; missing != "" && s.Host.Look(path.Dir(missing)).Type == controls.RegularFile {
			file = path.Dir(missing)
		}
		files = append(files, file)
	}
	files = distinct(files)
	var attempts []Attempt
	for _, file := range files {
		// A link to /dev/null is a common way to switch such a file off.
		if entry := s.Host.Look(file); !entry.Exists() || entry.Type == controls.RegularFile {
			attempts = append(attempts, changeFile(s, file))
		}
	}
	return append(attempts, moveAside(s, base, files, false)...)
}
