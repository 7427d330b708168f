// A volume writer with two alternating slots and a generation counter.
//
//	..counter            the last generation number handed out
//	..even/10/d/a        the payload; the next one goes to ..odd/11
//	..live -> ..even/10  renamed into place to publish a generation
//	..work/              links and the counter, before they are renamed
//	d -> ..live/d        one link for a whole subtree
//	m/a -> ../..live/m/a a link further down, where m is a real directory
//
// It makes no visible directories. A linked subtree belongs to the writer, so
// mount points and foreign files have to be in directories made by others.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
)

type file struct {
	Data []byte
	Mode fs.FileMode
}

var (
	files      map[string]file
	dirs       = map[string]bool{".": true}
	mounts     = map[string]bool{}
	group      int
	live       string
	slots      = [2]string{"..even", "..odd"}
	generation = regexp.MustCompile(`^\.\.(even|odd)/[0-9]+$`)
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// lstat returns nil if there is no such name.
func lstat(p string) fs.FileInfo {
	info, err := os.Lstat(p)
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	check(err)
	return info
}

func isDir(p string) bool {
	info := lstat(p)
	return info != nil && info.IsDir()
}

// readlink returns "" for anything but a link.
func readlink(p string) string {
	if info := lstat(p); info == nil || info.Mode().Type() != fs.ModeSymlink {
		return ""
	}
	to, err := os.Readlink(p)
	check(err)
	return to
}

func target(p string) string {
	return strings.Repeat("../", strings.Count(p, "/")) + "..live/" + p
}

func readRequest() {
	var req struct {
		Files       map[string]file
		FsGroup     *int
		MountPoints []string
	}
	check(json.NewDecoder(os.Stdin).Decode(&req))
	var extra fs.FileMode
	if req.FsGroup != nil {
		group, extra = *req.FsGroup, 0440
	}
	for _, m := range req.MountPoints {
		mounts[path.Clean(m)] = true
		for d := path.Dir(path.Clean(m)); d != "." && d != "/"; d = path.Dir(d) {
			if readlink(d) != "" {
				check(fmt.Errorf("mount point %q is behind a link", m))
			}
		}
	}
	files = map[string]file{}
keys:
	for key, f := range req.Files {
		key = path.Clean(key)
		for m := range mounts {
			if strings.HasPrefix(key+"/", m+"/") || strings.HasPrefix(m, key+"/") {
				continue keys
			}
		}
		files[key] = file{f.Data, f.Mode&0777 | extra}
		for d := path.Dir(key); !dirs[d]; d = path.Dir(d) {
			dirs[d] = true
		}
	}
}

// current reports whether the live generation holds the payload and no more.
func current() bool {
	if live == "" || !isDir(live) || lstat(path.Dir(live)).Mode().Perm() != 0755 {
		return false
	}
	seen, good := 0, 0
	check(filepath.Walk(live, func(p string, info fs.FileInfo, err error) error {
		check(err)
		seen++
		key, _ := filepath.Rel(live, p)
		st := info.Sys().(*syscall.Stat_t)
		if info.IsDir() && dirs[key] && info.Mode().Perm() == 0755 {
			good++
		} else if f, ok := files[key]; ok && info.Mode() == f.Mode && st.Uid == 0 && int(st.Gid) == group {
			data, err := os.ReadFile(p)
			check(err)
			if bytes.Equal(data, f.Data) {
				good++
			}
		}
		return nil
	}))
	return seen == good && good == len(files)+len(dirs)
}

// reserve uses up a generation number and returns its directory.
func reserve() string {
	text, err := os.ReadFile("..counter")
	if !errors.Is(err, syscall.ENOENT) {
		check(err)
	}
	n, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 63)
	n++
	if slots[n%2] == path.Dir(live) {
		n++
	}
	check(os.WriteFile("..work/counter", []byte(fmt.Sprintln(n)), 0600))
	check(os.Rename("..work/counter", "..counter"))
	return fmt.Sprintf("%s/%d", slots[n%2], n)
}

func publish() {
	next := reserve()
	check(os.MkdirAll(next, 0755))
	for key, f := range files {
		p := next + "/" + key
		check(os.MkdirAll(path.Dir(p), 0755))
		check(os.WriteFile(p, f.Data, 0))
		check(os.Chown(p, 0, group))
		check(os.Chmod(p, f.Mode))
	}
	check(os.Symlink(next, "..work/live"))
	if isDir("..live") {
		check(os.RemoveAll("..live"))
	}
	check(os.Rename("..work/live", "..live"))
	live = next
}

// linkFor returns the first part of key that is not a real directory.
func linkFor(key string) string {
	for i, c := range key {
		if c != '/' {
			continue
		}
		info := lstat(key[:i])
		if info == nil || !info.IsDir() {
			return key[:i]
		}
		if info.Mode()&0555 != 0555 {
			check(os.Chmod(key[:i], info.Mode()|0555))
		}
	}
	return key
}

func prune(dir string, links map[string]bool) {
	entries, err := os.ReadDir(dir)
	check(err)
	for _, e := range entries {
		p := path.Join(dir, e.Name())
		switch {
		case mounts[p] || strings.HasPrefix(p, ".."):
		case e.IsDir():
			prune(p, links)
		case !links[p] && readlink(p) == target(p):
			check(syscall.Unlink(p))
		}
	}
}

// sweep removes the idle slot and the work directory.
func sweep() {
	for _, name := range []string{slots[0], slots[1], "..work"} {
		if name != path.Dir(live) && lstat(name) != nil {
			check(os.RemoveAll(name))
		}
	}
}

func update() {
	if to := readlink("..live"); generation.MatchString(to) && isDir(path.Dir(to)) {
		live = to
	}
	sweep()
	defer sweep()

	links := map[string]bool{}
	var missing []string
	for key := range files {
		p := linkFor(key)
		if !links[p] && readlink(p) != target(p) {
			missing = append(missing, p)
		}
		links[p] = true
	}
	changed := !current()
	if changed || len(missing) > 0 {
		check(os.Mkdir("..work", 0700))
	}
	// Links take space too, so they are made before the switch.
	for i, p := range missing {
		check(os.Symlink(target(p), fmt.Sprint("..work/", i)))
	}
	if changed {
		publish()
	}
	prune(".", links)
	var blocked error
	for i, p := range missing {
		if isDir(p) {
			if err := os.Remove(p); err != nil {
				blocked = err
				continue
			}
		}
		check(os.Rename(fmt.Sprint("..work/", i), p))
	}
	check(blocked)
}

func main() {
	defer func() {
		if err := recover(); err != nil {
			fmt.Fprintln(os.Stderr, "slots:", err)
			os.Exit(1)
		}
	}()
	syscall.Umask(0)
	check(os.Chdir(os.Getenv("VOLUME_DIR")))
	readRequest()
	update()
}
