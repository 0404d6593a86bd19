package guest

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// loaderCache lets the guest's loader find libraries outside its built-in folders.
const loaderCache = "/etc/ld.so.cache"

// addNeeds reads a program's headers itself, as ldd may run what it is given. inherited are the
// folders in which the programs that load this one look for libraries.
func (f *Files) addNeeds(program string, inherited []string) error {
	if f.scanned[program] {
		return nil
	}
	if f.scanned == nil {
		f.scanned = map[string]bool{}
	}
	f.scanned[program] = true
	err := f.scan(program, inherited)
	if err != nil {
		delete(f.scanned, program)
	}
	return err
}

func (f *Files) scan(program string, inherited []string) error {
	head, err := readHead(program)
	switch {
	case err != nil:
		return err
	case bytes.HasPrefix(head, []byte("#!")):
		line, _, _ := strings.Cut(string(head[2:]), "\n")
		return f.addScriptNeeds(line)
	case bytes.HasPrefix(head, []byte(elf.ELFMAG)):
		return f.addELFNeeds(program, inherited)
	}
	return nil
}

// readHead returns as much of a file as the kernel reads to tell how to run it.
func readHead(name string) ([]byte, error) {
	if _, err := RegularFile(name, maxSize); err != nil {
		return nil, err
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, 256))
}

func (f *Files) addScriptNeeds(line string) error {
	words := strings.Fields(line)
	if len(words) == 0 {
		return nil
	}
	if err := f.addInterpreter(words[0]); err != nil || filepath.Base(words[0]) != "env" {
		return err
	}
	for _, word := range words[1:] {
		if strings.HasPrefix(word, "-") || strings.Contains(word, "=") {
			continue
		}
		// The guest has the system's search path, and not the user's.
		for _, folder := range []string{"/usr/local/bin", "/usr/bin", "/bin"} {
			if found, err := exec.LookPath(filepath.Join(folder, word)); err == nil {
				return f.addInterpreter(found)
			}
		}
		return fmt.Errorf("its interpreter %.80q is not in /usr/local/bin, /usr/bin or /bin; install it, or give its whole path in the #! line", word)
	}
	return nil
}

// addInterpreter takes only an ELF program, or a payload could name any file of the host to have it
// brought into its guest.
func (f *Files) addInterpreter(name string) error {
	if !filepath.IsAbs(name) || !isLoadable(name) {
		return fmt.Errorf("its interpreter %.200q is not an amd64 program on this machine; install it", name)
	}
	return f.addLoadable(name, nil)
}

func (f *Files) addLoadable(name string, inherited []string) error {
	real, err := f.addLinksTo(name)
	if err != nil {
		return err
	}
	if _, err := f.addFile(real); err != nil {
		return err
	}
	return f.addNeeds(real, inherited)
}

// isLoadable reports whether a file is a program or a library for the guest. A core dump is neither.
func isLoadable(name string) bool {
	if _, err := RegularFile(name, maxSize); err != nil {
		return false
	}
	file, err := elf.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	return file.Machine == elf.EM_X86_64 && (file.Type == elf.ET_EXEC || file.Type == elf.ET_DYN)
}

func (f *Files) addELFNeeds(program string, inherited []string) error {
	needs, err := readELF(program)
	if err != nil {
		return err
	}
	if needs.interpreter != "" {
		if err := f.addInterpreter(needs.interpreter); err != nil {
			return err
		}
	}
	if len(needs.libraries) == 0 {
		return nil
	}
	_, _ = f.addFile(loaderCache) // Not every C library has one.
	own := slices.Concat(needs.folders, inherited)
	folders := slices.Concat(own, libraryFolders())
	for _, library := range needs.libraries {
		candidates := []string{library}
		if !filepath.IsAbs(library) {
			candidates = nil
			for _, folder := range folders {
				candidates = append(candidates, filepath.Join(folder, library))
			}
		}
		found := slices.IndexFunc(candidates, isLoadable)
		if found < 0 {
			return fmt.Errorf("the library %.200q is not on this machine; install it, or link the program statically", library)
		}
		if err := f.addLoadable(candidates[found], own); err != nil {
			return err
		}
	}
	return nil
}

type elfNeeds struct {
	interpreter        string
	libraries, folders []string
}

func readELF(program string) (needs elfNeeds, err error) {
	const maxNames = 256
	// debug/elf is not hardened against hostile files.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("its ELF headers are damaged: %v", cause)
		}
	}()
	file, err := elf.Open(program)
	if err != nil {
		return needs, fmt.Errorf("its ELF headers are damaged: %w", err)
	}
	defer file.Close()
	if file.Machine != elf.EM_X86_64 && file.Machine != elf.EM_386 {
		return needs, fmt.Errorf("it is built for %s, and the guest is amd64", file.Machine)
	}
	for _, segment := range file.Progs {
		if segment.Type == elf.PT_INTERP {
			name, _ := io.ReadAll(io.LimitReader(segment.Open(), 4096))
			needs.interpreter, _, _ = strings.Cut(string(name), "\x00")
		}
	}
	if needs.libraries, err = file.DynString(elf.DT_NEEDED); err != nil {
		return needs, fmt.Errorf("its ELF headers are damaged: %w", err)
	}
	origin, _ := filepath.Abs(filepath.Dir(program))
	expand := strings.NewReplacer("$ORIGIN", origin, "${ORIGIN}", origin)
	for _, tag := range []elf.DynTag{elf.DT_RUNPATH, elf.DT_RPATH} {
		lists, _ := file.DynString(tag)
		for _, list := range lists {
			needs.folders = append(needs.folders, filepath.SplitList(expand.Replace(list))...)
		}
	}
	needs.folders = slices.DeleteFunc(needs.folders, func(folder string) bool { return !filepath.IsAbs(folder) })
	if len(needs.libraries) > maxNames || len(needs.folders) > maxNames {
		return needs, fmt.Errorf("it names more than %d libraries or folders of them", maxNames)
	}
	return needs, nil
}

// libraryFolders are those that the host's loader searches.
func libraryFolders() []string {
	var folders []string
	lists, _ := filepath.Glob("/etc/ld.so.conf.d/*.conf")
	for _, list := range append(lists, "/etc/ld.so.conf") {
		text, _ := os.ReadFile(list)
		for line := range strings.Lines(string(text)) {
			if line = strings.TrimSpace(line); filepath.IsAbs(line) {
				folders = append(folders, line)
			}
		}
	}
	return append(folders, "/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib")
}
