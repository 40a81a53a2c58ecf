package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/lakecache/lakecache/lake"
)

// TrashInterval returns how long the namenode keeps what is in the trash, or 0 if it leaves that to clients.
func (o *Origin) TrashInterval(ctx context.Context) (interval time.Duration, err error) {
	err = o.run(ctx, o.pool.lookups, "ask for the trash interval of", "", func(s *session, _ string) error {
		defaults, err := s.client.ServerDefaults()
		interval = time.Duration(defaults.TrashInterval) * time.Minute
		return err
	})
	return interval, err
}

// Trash moves a file or folder to where Hadoop's client would for the origin's user, and where the
// namenode will empty it. That is usually outside the mount.
func (o *Origin) Trash(ctx context.Context, key string) error {
	return o.write(ctx, o.pool.changes, "move to the trash", key, func(s *session, name string, old fs.FileInfo) error {
		switch {
		case key == "":
			return errMountRoot
		case old == nil:
			return refusal(classNotFound, "no such file or folder")
		}
		trash, err := s.trashOf(name)
		if err != nil {
			return err
		}
		if strings.HasPrefix(name+"/", trash+"/") {
			return fmt.Errorf("%w: it is in the trash already; delete it with -skipTrash", lake.ErrInvalid)
		}
		target, err := s.freeName(trash+"/Current", name)
		if err == nil {
			err = s.mkdirs(path.Dir(target), 0o700, 0)
		}
		if err == nil {
			_, err = s.call("rename2", fields{"src": name, "dst": target, "overwriteDest": false, "moveToTrash": true})
		}
		if errors.Is(err, lake.ErrDenied) {
			return fmt.Errorf("%w (the cache's user needs the right to delete it, and a home folder for its trash)", err)
		}
		return err
	})
}

// trashOf returns the trash for a name. Nothing can be moved out of an encryption zone, so each has its own.
func (s *session) trashOf(name string) (string, error) {
	user, _, _ := strings.Cut(s.client.User(), "/") // a Kerberos principal's short name
	response, err := s.call("getEZForPath", fields{"src": path.Dir(name)})
	if err != nil {
		return "", err
	}
	if response.has("zone") {
		return path.Join(response.child("zone").text("path"), ".Trash", user), nil
	}
	return path.Join("/user", user, ".Trash"), nil
}

// freeName returns name's place under a folder. Where something is in the way, the time is added.
func (s *session) freeName(folder, name string) (string, error) {
	parts := strings.Split(name[1:], "/")
	for i, part := range parts {
		folder += "/" + part
		taken, err := s.client.Stat(folder)
		switch err = translate(err); {
		case errors.Is(err, lake.ErrNotFound):
		case err != nil:
			return "", err
		case taken.IsDir() && i < len(parts)-1:
			continue
		default:
			folder += strconv.FormatInt(time.Now().UnixMilli(), 10)
		}
		return path.Join(folder, path.Join(parts[i+1:]...)), nil
	}
	return folder, nil
}
