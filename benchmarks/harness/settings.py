"""The ways of running a PyTorch peer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    device: str
    channels_last: bool = False
    bf16: bool = False
    compile: bool = False

    def __str__(self) -> str:
        layout = "channels-last" if self.channels_last else "NCHW"
        return (
            f"{layout} {'bf16' if self.bf16 else 'fp32'} {'compiled' if self.compile else 'eager'}"
        )
