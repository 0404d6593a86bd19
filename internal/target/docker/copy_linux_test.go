package docker

import (
	"reflect"
	"testing"

	"github.com/moby/moby/api/types/mount"
)

func TestACopySeesNoMoreOfASourceThanTheOriginal(t *testing.T) {
	asked := []mount.Mount{
		{Type: mount.TypeVolume, Source: "v", Target: "/v", VolumeOptions: &mount.VolumeOptions{Subpath: "own"}},
		{Type: mount.TypeBind, Source: "/b", Target: "/b", BindOptions: &mount.BindOptions{NonRecursive: true}},
		{Type: mount.TypeImage, Source: "i", Target: "/i", ImageOptions: &mount.ImageOptions{Subpath: "own"}},
	}
	for _, want := range append(asked, mount.Mount{Type: mount.TypeVolume, Source: "scratch", Target: "/v"}) {
		if got := narrowedLike(asked, mount.Mount{Type: want.Type, Source: want.Source, Target: want.Target}); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
