// Command landlock runs a command under Landlock rules that name each right, on files and on folders.
//
//	landlock [--allow RIGHT,...:PATH]... [--ignore RIGHT,...] -- COMMAND...
//
// The rights are those of Landlock's third version, or "all". An ignored right is not restricted
// anywhere. A rule on a file keeps only the rights that a file can have.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/landlock-lsm/go-landlock/landlock"
	"golang.org/x/sys/unix"
)

const (
	all     = unix.LANDLOCK_ACCESS_FS_TRUNCATE<<1 - 1
	ofFiles = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE |
		unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
)

var rightNamed = map[string]landlock.AccessFSSet{
	"all":         all,
	"execute":     unix.LANDLOCK_ACCESS_FS_EXECUTE,
	"write-file":  unix.LANDLOCK_ACCESS_FS_WRITE_FILE,
	"read-file":   unix.LANDLOCK_ACCESS_FS_READ_FILE,
	"read-dir":    unix.LANDLOCK_ACCESS_FS_READ_DIR,
	"remove-dir":  unix.LANDLOCK_ACCESS_FS_REMOVE_DIR,
	"remove-file": unix.LANDLOCK_ACCESS_FS_REMOVE_FILE,
	"make-dir":    unix.LANDLOCK_ACCESS_FS_MAKE_DIR,
	"make-reg":    unix.LANDLOCK_ACCESS_FS_MAKE_REG,
	"make-sym":    unix.LANDLOCK_ACCESS_FS_MAKE_SYM,
	"truncate":    unix.LANDLOCK_ACCESS_FS_TRUNCATE,
}

// The first thread must be the one to restrict itself and exec: it alone has the signal for its parent's death.
func init() { runtime.LockOSThread() }

func main() {
	fmt.Fprintln(os.Stderr, "landlock:", run())
	os.Exit(125)
}

// run returns only on failure.
func run() error {
	var ignored landlock.AccessFSSet
	allowed := map[string]landlock.AccessFSSet{}
	flag.Func("ignore", "rights that are not restricted", func(list string) error {
		rights, err := parseRights(list)
		ignored |= rights
		return err
	})
	flag.Func("allow", "rights, a colon, and the path at and below which they hold", func(rule string) error {
		list, path, _ := strings.Cut(rule, ":")
		rights, err := parseRights(list)
		allowed[path] |= rights
		return err
	})
	if flag.Parse(); flag.NArg() == 0 {
		return errors.New("no command to run")
	}
	program, err := exec.LookPath(flag.Arg(0))
	if err != nil {
		return err
	}

	var rules []landlock.Rule
	for path, rights := range allowed {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		if !info.IsDir() {
			rights &= ofFiles
		}
		if rights &^= ignored; rights != 0 {
			rules = append(rules, landlock.PathAccess(rights, path))
		}
	}
	if err := (landlock.Config{HandledAccessFS: all &^ ignored}).RestrictPaths(rules...); err != nil {
		return err
	}
	return fmt.Errorf("run %s: %w", program, unix.Exec(program, flag.Args(), os.Environ()))
}

func parseRights(list string) (landlock.AccessFSSet, error) {
	var rights landlock.AccessFSSet
	for name := range strings.SplitSeq(list, ",") {
		right, known := rightNamed[name]
		if !known {
			return 0, fmt.Errorf("no right is named %q", name)
		}
		rights |= right
	}
	return rights, nil
}
