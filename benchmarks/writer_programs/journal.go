// A durable volume writer with a lock, a journal and several writing threads.
//
//	..lock                  held with flock for the whole run
//	..journal               the visible directories that the writer made
//	..set-81723/9c56cc51    the values, flat, each named by a hash of its key
//	..now -> ..set-81723    renamed into place to publish a set
//	..spare/                directories, links and journals made ahead of use
//	d/                      a real directory
//	d/a -> ../..now/9c56cc51
//
// A directory is in the journal before it appears and until it has gone.
package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sort"
	"strings"
	"sync"
	"syscall"
)

const workers = 4

type value struct {
	Data []byte
	Mode fs.FileMode
}

type set map[string]bool

var (
	values = map[string]value{}
	wanted = set{} // Keys and the directories above them.
	mounts = set{}
	gid    int
	now    string
)

func try(err error) {
	if err != nil {
		panic(err)
	}
}

// failed reports whether err is one of the expected errors, and panics on others.
func failed(err error, expected ...error) bool {
	for _, e := range expected {
		if errors.Is(err, e) {
			return true
		}
	}
	try(err)
	return false
}

// sorted puts a directory before all that is in it.
func (s set) sorted() []string {
	names := []string{}
	for name := range s {
		names = append(names, name)
	}
	sort.Strings(names)
	return names
}

func blob(key string) string {
	sum := sha256.Sum256([]byte(key))
	return fmt.Sprintf("%x", sum[:16])
}

func linkTo(key string) string {
	return strings.Repeat("../", strings.Count(key, "/")) + "..now/" + blob(key)
}

func readLink(p string) string {
	to, err := os.Readlink(p)
	failed(err, syscall.ENOENT, syscall.EINVAL)
	return to
}

func flush(dir string) {
	f, err := os.Open(dir)
	try(err)
	defer f.Close()
	try(f.Sync())
}

func create(p string, v value, group int) error {
	f, err := os.OpenFile(p, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := f.Write(v.Data); err != nil {
		return err
	}
	if err := f.Chown(0, group); err != nil {
		return err
	}
	if err := f.Chmod(v.Mode); err != nil {
		return err
	}
	return f.Sync()
}

func parse() {
	var req struct {
		Files       map[string]value
		FsGroup     *int
		MountPoints []string
	}
	try(json.NewDecoder(os.Stdin).Decode(&req))
	above := set{}
	for _, m := range req.MountPoints {
		mounts[path.Clean(m)] = true
		for p := path.Clean(m); p != path.Dir(p); p = path.Dir(p) {
			above[p] = true
		}
	}
	for key, v := range req.Files {
		key = path.Clean(key)
		hidden := above[key]
		for p := key; p != path.Dir(p); p = path.Dir(p) {
			hidden = hidden || mounts[p]
		}
		if hidden {
			continue
		}
		if v.Mode &= 0777; req.FsGroup != nil {
			v.Mode, gid = v.Mode|0440, *req.FsGroup
		}
		values[key] = v
		for p := key; p != path.Dir(p); p = path.Dir(p) {
			wanted[p] = true
		}
	}
}

func upToDate() bool {
	info, err := os.Lstat(now)
	if failed(err, syscall.ENOENT) || !info.IsDir() || info.Mode().Perm() != 0755 {
		return false
	}
	entries, err := os.ReadDir(now)
	try(err)
	for key, v := range values {
		p := now + "/" + blob(key)
		info, err := os.Lstat(p)
		if failed(err, syscall.ENOENT) || info.Mode() != v.Mode {
			return false
		}
		data, err := os.ReadFile(p)
		try(err)
		if st := info.Sys().(*syscall.Stat_t); st.Uid != 0 || int(st.Gid) != gid || !bytes.Equal(data, v.Data) {
			return false
		}
	}
	return len(entries) == len(values)
}

func writeSet() string {
	dir, err := os.MkdirTemp(".", "..set-")
	try(err)
	try(os.Chmod(dir, 0755))
	jobs := make(chan string, len(values))
	for key := range values {
		jobs <- key
	}
	close(jobs)
	var errs [workers]error
	var wg sync.WaitGroup
	for w := range errs {
		wg.Add(1)
		go func(w int) {
			defer wg.Done()
			for key := range jobs {
				if errs[w] == nil {
					errs[w] = create(dir+"/"+blob(key), values[key], gid)
				}
			}
		}(w)
	}
	wg.Wait()
	for _, err := range errs {
		try(err)
	}
	flush(dir)
	return path.Base(dir)
}

func clean() {
	entries, err := os.ReadDir(".")
	try(err)
	for _, e := range entries {
		if name := e.Name(); name == "..spare" || strings.HasPrefix(name, "..set-") && name != now {
			try(os.RemoveAll(name))
		}
	}
}

func readJournal() set {
	var names []string
	text, err := os.ReadFile("..journal")
	if failed(err, syscall.ENOENT) || json.Unmarshal(text, &names) != nil {
		names = nil
	}
	made := set{}
	for _, name := range names {
		made[name] = true
	}
	return made
}

func writeJournal(p string, made set) {
	text, err := json.Marshal(made.sorted())
	try(err)
	try(create(p, value{text, 0600}, 0))
}

func isKey(p string) bool {
	_, ok := values[p]
	return ok
}

// survey returns the visible names to remove and to add.
func survey(made set) (remove, add set) {
	remove, add = set{}, set{}
	for p := range wanted {
		add[p] = true
	}
	inTheWay := set{}
	try(filepath.WalkDir(".", func(p string, e fs.DirEntry, err error) error {
		try(err)
		inTheWay[p] = isKey(p) || inTheWay[path.Dir(p)]
		switch {
		case mounts[p] || strings.HasPrefix(p, ".."):
			if e.IsDir() {
				return filepath.SkipDir
			}
		case e.IsDir() && wanted[p] && !isKey(p):
			delete(add, p)
			info, err := e.Info()
			try(err)
			if info.Mode()&0555 != 0555 {
				try(os.Chmod(p, info.Mode()|0555))
			}
		case e.IsDir():
			if made[p] || inTheWay[p] {
				remove[p] = true
			}
		case isKey(p):
			if readLink(p) == linkTo(p) {
				delete(add, p)
			}
		case wanted[p] || readLink(p) == linkTo(p):
			remove[p] = true
		case inTheWay[p]:
			return fmt.Errorf("foreign file %q is in the way of a key", p)
		}
		return nil
	}))
	return remove, add
}

func run() {
	lock, err := syscall.Open("..lock", syscall.O_RDONLY|syscall.O_CREAT|syscall.O_NOFOLLOW, 0600)
	try(err)
	try(syscall.Flock(lock, syscall.LOCK_EX))
	if to := readLink("..now"); strings.HasPrefix(to, "..set-") && !strings.Contains(to, "/") {
		now = to
	}
	made := readJournal()
	remove, add := survey(made)
	for p := range add {
		if !isKey(p) {
			made[p] = true
		}
	}
	kept := set{}
	for p := range made {
		if wanted[p] && !isKey(p) {
			kept[p] = true
		}
	}
	fresh := upToDate()
	clean()
	if fresh && len(remove)+len(add) == 0 && len(kept) == len(made) {
		return
	}
	defer clean()

	// All that needs space is made before anything visible changes.
	try(os.Mkdir("..spare", 0700))
	for p := range add {
		if isKey(p) {
			try(os.Symlink(linkTo(p), "..spare/"+blob(p)))
		} else {
			try(os.Mkdir("..spare/"+blob(p), 0755))
		}
	}
	writeJournal("..spare/during", made)
	writeJournal("..spare/after", kept)
	if !fresh {
		next := writeSet()
		try(os.Symlink(next, "..spare/now"))
		if failed(syscall.Rename("..spare/now", "..now"), syscall.EISDIR) {
			try(os.RemoveAll("..now"))
			try(syscall.Rename("..spare/now", "..now"))
		}
		now = next
	}
	try(syscall.Rename("..spare/during", "..journal"))
	flush(".")

	names := remove.sorted()
	for i := len(names) - 1; i >= 0; i-- {
		failed(os.Remove(names[i]), syscall.ENOTEMPTY)
	}
	touched := set{}
	for _, p := range add.sorted() {
		try(syscall.Rename("..spare/"+blob(p), p))
		touched[path.Dir(p)] = true
	}
	for dir := range touched {
		flush(dir)
	}
	try(syscall.Rename("..spare/after", "..journal"))
}

func main() {
	defer func() {
		if err := recover(); err != nil {
			fmt.Fprintln(os.Stderr, "journal:", err)
			os.Exit(1)
		}
	}()
	syscall.Umask(0)
	try(os.Chdir(os.Getenv("VOLUME_DIR")))
	parse()
	run()
}
