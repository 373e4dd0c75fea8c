"""The camera process. The ZED SDK holds the GIL, makes a CUDA context of its own and can crash."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from stereonav.devices import sdks
from stereonav.devices.host import child
from stereonav.devices.host.shared_state import TICK
from stereonav.devices.zed.camera import pair_mailbox, pair_shape
from stereonav.errors import StereoNavError
from stereonav.runtime.interfaces import Calibration, Fault
from stereonav.runtime.settings import CameraSettings

USB_DEVICES = Path("/sys/bus/usb/devices")

# Codes are matched by name: the warnings sort below SUCCESS, and not every version has every code.
_NO_PICTURE = ("CORRUPTED_FRAME", "CAMERA_REBOOTING")
_ADVICE = {
    "CAMERA_NOT_DETECTED": "plug it into a USB 3 port, and close whatever else uses it",
    "LOW_USB_BANDWIDTH": "plug it straight into a USB 3 port",
    "CALIBRATION_FILE_NOT_AVAILABLE": "open it once while online, so the SDK can fetch its calibration",
    "INVALID_SVO_FILE": "check that the file is a whole SVO recording",
    "POTENTIAL_CALIBRATION_ISSUE": "clean the lenses, and check the calibration with ZED_Diagnostic",
}
_STEREOLABS, _MINI_SENSORS, _MINI_VIDEO = "2b03", "f681", "f682"
_BASELINES = (0.02, 0.3)
# An age beyond this means that the wall clock, which the stamps are on, has been set.
_OLDEST_STAMP = 5.0


def _mini_lacks_video() -> bool:
    products = {
        (vendor.parent / "idProduct").read_text().strip()
        for vendor in USB_DEVICES.glob("*/idVendor")
        if vendor.read_text().strip() == _STEREOLABS
    }
    return _MINI_SENSORS in products and _MINI_VIDEO not in products


def advice(code: str) -> str:
    if _mini_lacks_video():
        return "only the ZED Mini's sensors show on USB, as can happen after a reboot: replug it"
    return _ADVICE.get(code, "run the SDK's ZED_Diagnostic")


def _parameters(sl: Any, settings: CameraSettings) -> Any:
    parameters = sl.InitParameters()
    parameters.camera_resolution = sl.RESOLUTION[settings.resolution]
    parameters.camera_fps = settings.fps
    parameters.coordinate_units = sl.UNIT.METER
    parameters.depth_mode = sl.DEPTH_MODE.NONE
    parameters.camera_image_flip = sl.FLIP_MODE.ON if settings.upside_down else sl.FLIP_MODE.OFF
    parameters.async_grab_camera_recovery = True
    parameters.enable_image_validity_check = 1
    if settings.svo:
        parameters.set_from_svo_file(str(settings.svo))
        parameters.svo_real_time_mode = True
    elif settings.serial_number:
        parameters.set_from_serial_number(settings.serial_number)
    return parameters


class Zed:
    def __init__(self, settings: CameraSettings) -> None:
        sdks.zed()
        from pyzed import sl

        self._sl = sl
        self._settings = settings
        self._camera = sl.Camera()
        self._image = sl.Mat()
        code = self._camera.open(_parameters(sl, settings)).name
        if code != "SUCCESS":
            self.close()
            raise StereoNavError(f"{settings.svo or 'the ZED'} did not open ({code}); {advice(code)}")

    def close(self) -> None:
        self._camera.close()

    def calibration(self) -> Calibration:
        configuration = self._camera.get_camera_information().camera_configuration
        size, rectified = configuration.resolution, configuration.calibration_parameters
        eye, baseline = rectified.left_cam, rectified.get_camera_baseline()
        if not _BASELINES[0] < baseline < _BASELINES[1]:
            raise StereoNavError(f"the ZED reports a baseline of {baseline:g} m; {advice('')}")
        # The SDK follows OpenCV in putting a pixel's centre on a whole number.
        cx, cy = eye.cx + 0.5, eye.cy + 0.5
        return Calibration(
            size.width, size.height, eye.fx, eye.fy, cx, cy, baseline, self._settings.mount_height
        )

    def grab(self, pair: np.ndarray) -> float | None:
        """Fills `pair` and returns the time of its exposure, or None if there is no picture this time."""
        code = self._camera.grab().name
        if code in _NO_PICTURE:
            return None
        if code == "END_OF_SVOFILE_REACHED":
            raise Fault("end-of-svo", f"{self._settings.svo} has ended")
        _require_success(code)
        exposed = self._exposure_time()
        for image, view in zip(pair, (self._sl.VIEW.LEFT, self._sl.VIEW.RIGHT), strict=True):
            # By position: 5.0 renamed the keywords.
            _require_success(self._camera.retrieve_image(self._image, view).name)
            image[...] = self._image.get_data()
        return exposed

    def _exposure_time(self) -> float | None:
        now = time.monotonic()
        if self._settings.svo:
            return now
        current, stamp = (
            self._camera.get_timestamp(reference).get_nanoseconds()
            for reference in (self._sl.TIME_REFERENCE.CURRENT, self._sl.TIME_REFERENCE.IMAGE)
        )
        age = (current - stamp) / 1e9
        if not -TICK <= age <= _OLDEST_STAMP:
            return None
        return now - max(age, 0) - self._settings.latency_frames / self._settings.fps


def _require_success(code: str) -> None:
    if code != "SUCCESS":
        raise StereoNavError(f"the ZED gave {code}; {advice(code)}")


def stream(context: child.Context) -> None:
    zed = Zed(context.settings.camera)
    try:
        calibration = zed.calibration()
        pairs = pair_mailbox(context.files["pairs"], calibration)
        pair = np.empty(pair_shape(calibration), np.uint8)
        previous = 0.0
        while context.shared.fault() is None:
            exposed = zed.grab(pair)
            if exposed is None or exposed <= previous:
                time.sleep(TICK)
                continue
            previous = exposed
            number = pairs.put(pair.reshape(-1).data)
            context.shared.beat("ready", calibration=asdict(calibration), number=number, exposed=exposed)
    except StereoNavError as error:
        # Closing can take seconds, and the robot must not walk on meanwhile.
        context.shared.report(child.as_fault("camera", error))
    finally:
        zed.close()


if __name__ == "__main__":
    child.run("camera", stream)
