import subprocess

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile, ReliabilityPolicy

from selfnoise_cli.player.processes import command_line, running

RELIABLE = QoSProfile(depth=4000)
BEST_EFFORT = QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)


class Harness:
    def __init__(self, listener, stack, folder):
        self.node, self.namespace = listener.node, listener.namespace
        self.collect, self.wait, self.pause = listener.collect, listener.wait, listener.pause
        self._stack, self._log = stack, folder / "node.log"
        self._log.touch()
        self.diagnostics = self.collect(DiagnosticArray, "diagnostics")

    @property
    def log(self):
        return self._log.read_text()

    @property
    def nodes(self):
        return {name for name, space in self.node.get_node_names_and_namespaces() if space == self.namespace}

    def line(self, executable, profile=None, **parameters):
        line = command_line(executable, self.namespace, parameters)
        return [*line, "--params-file", f"config/{profile}.yaml"] if profile else line

    def start(self, executable, profile=None, **parameters):
        log = self._stack.enter_context(self._log.open("a"))
        ready = self.log.count("ready for")
        process = self._stack.enter_context(running(self.line(executable, profile, **parameters), log))
        self.wait(lambda: self.log.count("ready for") > ready or process.poll() is not None, "the node to start", 300)
        assert process.poll() is None, self.log
        # Discovery can take 3 s more, and what the node publishes until then never reaches us.
        self.wait(lambda: executable in self.nodes, "the node to be discovered", 30)
        return process

    def refusal(self, executable, **parameters):
        """What a node says when it will not start."""
        result = subprocess.run(self.line(executable, **parameters), capture_output=True, text=True, timeout=120)
        assert result.returncode == 1
        (line,) = result.stderr.splitlines()
        return line

    def play(self, *arguments):
        line = command_line("selfnoise", self.namespace, arguments=["play", *map(str, arguments)])
        player = self._stack.enter_context(running(line))
        self.wait(lambda: player.poll() is not None, "the player to end", 300)
        assert player.returncode == 0

    def publisher(self, kind, topic, qos=RELIABLE, outputs=()):
        """A publisher that the node has matched, returned once we have matched the node's `outputs` too."""
        publisher = self.node.create_publisher(kind, topic, qos)
        self.wait(publisher.get_subscription_count, f"a subscriber to {topic}", 20)
        self.wait(lambda: all(self.node.count_publishers(self.node.resolve_topic_name(t)) for t in outputs), "outputs")
        self.pause(0.5)
        return publisher

    def call(self, kind, name, request):
        client = self.node.create_client(kind, name)
        assert client.wait_for_service(20)
        future = client.call_async(request)
        self.wait(future.done, name)
        return future.result()

    def set(self, node, name, value):
        request = SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()])
        return self.call(SetParameters, f"{node}/set_parameters", request).results[0]

    def status(self, text, seconds=20):
        """Wait for a new diagnostic status whose message holds `text`."""
        seen = len(self.diagnostics)

        def matches():
            return [status for array in self.diagnostics[seen:] for status in array.status if text in status.message]

        self.wait(matches, f"diagnostics that say {text!r}", seconds)
        return matches()[0]


def rates_and_attitudes(messages):
    rows = [(m.angular_velocity, m.orientation) for m in messages]
    return np.array([(w.x, w.y, w.z, q.w, q.x, q.y, q.z) for w, q in rows])


def joined(messages, dtype="<i2"):
    """The samples of ros-drivers' audio messages."""
    return np.frombuffer(b"".join(bytes(getattr(m, "audio", m).data) for m in messages), dtype)
