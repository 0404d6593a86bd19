package devcontainer

import (
	"bytes"
	"encoding/json"
)

// file has the properties that bear on the controls.
type file struct {
	Image      string    `json:"image"`
	DockerFile string    `json:"dockerFile"`
	Build      *struct{} `json:"build"`

	DockerComposeFile oneOrMany[string] `json:"dockerComposeFile"`
	Service           string            `json:"service"`

	RunArgs         []string                   `json:"runArgs"`
	Mounts          []json.RawMessage          `json:"mounts"`
	WorkspaceMount  *string                    `json:"workspaceMount"`
	WorkspaceFolder string                     `json:"workspaceFolder"`
	ContainerUser   scalar                     `json:"containerUser"`
	RemoteUser      scalar                     `json:"remoteUser"`
	CapAdd          []string                   `json:"capAdd"`
	SecurityOpt     []string                   `json:"securityOpt"`
	Privileged      bool                       `json:"privileged"`
	AppPort         oneOrMany[json.RawMessage] `json:"appPort"`
	ForwardPorts    []scalar                   `json:"forwardPorts"`
	ContainerEnv    map[string]scalar          `json:"containerEnv"`
	RemoteEnv       map[string]scalar          `json:"remoteEnv"`
	Features        map[string]json.RawMessage `json:"features"`

	HostRequirements struct {
		GPU scalar `json:"gpu"`
	} `json:"hostRequirements"`

	InitializeCommand    scalar `json:"initializeCommand"`
	OnCreateCommand      scalar `json:"onCreateCommand"`
	UpdateContentCommand scalar `json:"updateContentCommand"`
	PostCreateCommand    scalar `json:"postCreateCommand"`
	PostStartCommand     scalar `json:"postStartCommand"`
	PostAttachCommand    scalar `json:"postAttachCommand"`
}

// scalar is a string's text, any other value as it is written, and empty for null.
type scalar string

func (s *scalar) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, (*string)(s)) != nil {
		*s = scalar(text)
	}
	return nil
}

// oneOrMany is a list that may be written as its only element.
type oneOrMany[T any] []T

func (list *oneOrMany[T]) UnmarshalJSON(text []byte) error {
	if text[0] != '[' && !bytes.Equal(text, []byte("null")) {
		*list = make([]T, 1)
		return json.Unmarshal(text, &(*list)[0])
	}
	return json.Unmarshal(text, (*[]T)(list))
}
