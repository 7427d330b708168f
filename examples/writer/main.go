// A volume writer with a layout of its own:
//
//	..store-123456/key
//	..live -> ..store-123456
//	key -> ..live/key
//
// Build it and judge it:
//
//	go build -o /tmp/writer examples/writer/main.go
//	mountgate check --writer-cmd /tmp/writer
package main

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"
)

const live = "..live"

type request struct {
	Files map[string]struct {
		Data []byte // encoding/json decodes the base64.
		Mode fs.FileMode
	}
	FsGroup     *int
	MountPoints []string
}

func main() {
	var r request
	if err := json.NewDecoder(os.Stdin).Decode(&r); err != nil {
		log.Fatal("reading the request: ", err)
	}
	if err := os.Chdir(os.Getenv("VOLUME_DIR")); err != nil {
		log.Fatal("entering $VOLUME_DIR: ", err)
	}
	err := r.write()
	sweep() // Also after a failure: half a store would keep a full volume full.
	if err != nil {
		log.Fatal(err)
	}
}

func (r *request) write() error {
	if !r.isLive() {
		store, err := r.stage()
		if err != nil {
			return err
		}
		os.Remove("..next")
		if err := os.Symlink(store, "..next"); err != nil {
			return err
		}
		if err := os.Rename("..next", live); err != nil {
			return err
		}
	}
	return r.link()
}

func (r *request) mode(name string) fs.FileMode {
	if r.FsGroup != nil {
		return r.Files[name].Mode | 0o440
	}
	return r.Files[name].Mode
}

// isLive compares with the disk, so that it also notices tampering.
func (r *request) isLive() bool {
	found, same := 0, true
	err := filepath.Walk(live+"/", func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.IsDir() {
			return err
		}
		name := strings.TrimPrefix(path, live+"/")
		file, wanted := r.Files[name]
		data, err := os.ReadFile(path)
		same = same && wanted && info.Mode() == r.mode(name) && bytes.Equal(data, file.Data)
		found++
		return err
	})
	return err == nil && same && found == len(r.Files)
}

// stage writes a whole store, modes and group included, before anybody can see it.
func (r *request) stage() (string, error) {
	store, err := os.MkdirTemp(".", "..store-")
	if err != nil {
		return "", err
	}
	for name, file := range r.Files {
		path := filepath.Join(store, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return "", err
		}
		if err := os.WriteFile(path, file.Data, 0o600); err != nil {
			return "", err
		}
		if r.FsGroup != nil {
			if err := os.Chown(path, -1, *r.FsGroup); err != nil {
				return "", err
			}
		}
		if err := os.Chmod(path, r.mode(name)); err != nil {
			return "", err
		}
	}
	return filepath.Base(store), os.Chmod(store, 0o755)
}

// link makes the visible names. A mount point and the directories above it must stay real.
func (r *request) link() error {
	mounted, above := map[string]bool{}, map[string]bool{".": true}
	for _, point := range r.MountPoints {
		mounted[point] = true
		for dir := filepath.Dir(point); dir != "."; dir = filepath.Dir(dir) {
			above[dir] = true
		}
	}
	wanted := map[string]string{}
	for name := range r.Files {
		parts, depth := strings.Split(name, "/"), 1
		for depth < len(parts) && above[filepath.Join(parts[:depth]...)] {
			depth++
		}
		if path := filepath.Join(parts[:depth]...); !mounted[path] && !above[path] {
			wanted[path] = strings.Repeat("../", depth-1) + live + "/" + path
		}
	}
	for dir := range above {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			target, _ := os.Readlink(path)
			if target != "" && target == wanted[path] {
				delete(wanted, path)
			} else if strings.HasSuffix(target, live+"/"+path) {
				os.Remove(path)
			}
		}
	}
	for path, target := range wanted {
		if err := os.Symlink(target, path); err != nil {
			return err
		}
	}
	return nil
}

func sweep() {
	current, _ := os.Readlink(live)
	private, _ := filepath.Glob("..?*")
	for _, name := range private {
		if name != live && name != current {
			os.RemoveAll(name)
		}
	}
}
