"""What makes a selfnoise node: declared parameters, a reset service, diagnostics and a clean exit."""

import signal
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock, ClockType
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.qos import QoSProfile
from std_srvs.srv import Trigger

from selfnoise_common.errors import SelfnoiseError
from selfnoise_common.findings import Finding
from selfnoise_common.ros import parameters
from selfnoise_common.ros.inputs import Input
from selfnoise_common.ros.outputs import Output
from selfnoise_common.ros.parameters import Configuration
from selfnoise_common.ros.starting import start_ros
from selfnoise_common.settings import Settings, Value

_REPORT_PERIOD = 1.0  # s
_SEARCH_PERIOD = 0.05  # s


class SelfnoiseNode(Node, ABC):
    """A subclass builds its streaming class, then calls `start` with its inputs."""

    def __init__(self, name: str, kinds: Sequence[type[Settings]], state_type: Any) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True)
        self.configuration = parameters.declare(self, kinds)
        self._outputs: list[Output] = []
        self._unsent = 0
        self._state = self.output(state_type, "~/state", 10)
        self._diagnostics = self.output(DiagnosticArray, "/diagnostics", 10)
        self._logged: set[str] = set()
        self.failing = False  # whether the last report had a fatal finding
        self._inputs: Sequence[Input] = ()

    @abstractmethod
    def reconfigure(self, new: Configuration, names: set[str]) -> None:
        """Take up the settings that were just set, or raise a `SelfnoiseError` and alter nothing."""

    @abstractmethod
    def reset(self) -> None:
        """Forget the stream so far."""

    @abstractmethod
    def findings(self) -> list[Finding]:
        """What is wrong now."""

    @abstractmethod
    def state(self) -> Any:
        """The message for `~/state`, less its stamp."""

    def output(self, kind: Any, topic: str, qos: int | QoSProfile) -> Output:
        self._outputs.append(Output(self, kind, topic, qos))
        return self._outputs[-1]

    def every(self, period: float, callback: Callable[[], None]) -> Any:
        """A timer that also runs while simulated time stands still."""
        return self.create_timer(period, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def start(self, *inputs: Input) -> None:
        """Begin to serve. The first input is the one that the node cannot work without."""
        self._inputs = inputs
        parameters.follow_changes(self, self._on_parameters)
        self.create_service(Trigger, "~/reset", self._on_reset)
        self.every(_REPORT_PERIOD, self.report)
        self._search = self.every(_SEARCH_PERIOD, self._on_search)
        self.get_logger().info(f"ready for {inputs[0].topic}")

    def _on_search(self) -> None:
        """Look for publishers often while nothing flows. After that, once per report is enough."""
        for source in reversed(self._inputs):
            source.connect()
        if self._inputs[0].received and self._inputs[0].idle < _REPORT_PERIOD:
            self._search.cancel()

    def _on_parameters(self, values: Mapping[str, Value]) -> None:
        new = self.configuration.changed(values)
        self.reconfigure(new, set(values))
        self.configuration = new

    def _on_reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self.reset()
        response.success = True
        return response

    def _unsent_findings(self) -> list[Finding]:
        before, self._unsent = self._unsent, sum(output.unsent for output in self._outputs)
        text = f"{self._unsent} messages could not be published: the machine or the network cannot keep up"
        return [Finding("unsent", text)] if self._unsent > before else []

    def report(self) -> None:
        """Publish the state and the diagnostics, and log each finding as it appears."""
        self._search.reset()
        self._on_search()
        findings = sorted(self.findings() + self._unsent_findings(), key=lambda finding: not finding.fatal)
        for finding in findings:
            if finding.code in self._logged:
                continue
            if finding.fatal:
                self.get_logger().error(finding.message)
            else:
                self.get_logger().warning(finding.message)
        self._logged = {finding.code for finding in findings}
        self.failing = any(finding.fatal for finding in findings)

        state = self.state()
        state.header.stamp = self.get_clock().now().to_msg()
        self._state.publish(state)
        status = DiagnosticStatus(name=self.get_fully_qualified_name().lstrip("/"), hardware_id=self._inputs[0].topic)
        if findings:
            status.level = DiagnosticStatus.ERROR if self.failing else DiagnosticStatus.WARN
        status.message = "; ".join(finding.message for finding in findings) or "OK"
        values = {name: getattr(state, name) for name in state.get_fields_and_field_types() if name != "header"}
        values |= {finding.code: finding.message for finding in findings}
        status.values = [
            KeyValue(key=key, value=str(value.tolist() if hasattr(value, "tolist") else value))
            for key, value in values.items()
        ]
        self._diagnostics.publish(DiagnosticArray(header=state.header, status=[status]))


def run(make: Callable[[], SelfnoiseNode]) -> int:
    """Spin a node until Ctrl-C or SIGTERM, and return the exit status."""
    # numba loads scipy's BLAS if it can. No kernel uses it, and it would cost memory and time at each start.
    sys.modules.setdefault("scipy.linalg", None)  # type: ignore[arg-type]
    try:
        start_ros()
        rclpy.spin(make())
    except (KeyboardInterrupt, ExternalShutdownException):
        pass
    except (SelfnoiseError, OSError) as error:
        print(f"selfnoise: {error}", file=sys.stderr)
        return 1
    except Exception:
        # A signal can invalidate the context in the middle of any call into rclpy.
        if rclpy.ok():
            raise
    finally:
        # A terminal and `ros2 launch` each send SIGINT, and the second must not interrupt the shutdown.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        rclpy.try_shutdown()
    return 0
